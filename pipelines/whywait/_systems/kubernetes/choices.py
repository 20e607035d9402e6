"""What the owner of a pending Workload may change. Time limits play no part in admission."""

from collections.abc import Iterator

import polars as pl

from whywait._model.trace import Trace
from whywait._systems.common.choices import Asked, Choice, fewer_gpus, other_types
from whywait._systems.common.trial import offered, own_jobs, parts, usual
from whywait._systems.kubernetes.submission import queue_nodes


def kinds(trace: Trace, asked: Asked) -> list[Iterator[Choice]]:
    own = own_jobs(trace, asked.job).drop_nulls("start_s")
    has_quota = asked.job["tenant"] in trace.quotas["tenant"]
    types = offered((queue_nodes(trace, asked.job["tenant"]) if has_quota else own)["gpu_type"])
    is_narrower = has_quota and len(types) > 1 and set(types) > parts(asked.job["gpu_type"])
    return [other_types(asked, [None] * is_narrower + [*types]), _classes(asked, own), fewer_gpus(asked)]


def _classes(asked: Asked, own: pl.DataFrame) -> Iterator[Choice]:
    """Admission rules may keep a class from a queue, so only those that it has run are offered."""
    ranks = {name: usual(own.filter(qos=name)["priority"]) or 0 for name in offered(own["qos"])}
    for name in sorted(ranks, key=ranks.__getitem__):
        if ranks[name] > (asked.job["priority"] or 0):
            yield f"priority class {name}", asked.but(qos=name, priority=ranks[name])
