"""What a user of Slurm may change in a pending job. Without a configuration, what they have used before."""

from collections.abc import Iterable, Iterator

import polars as pl

from whywait._model.trace import Trace
from whywait._systems.common.choices import Asked, Choice, fewer_gpus, other_types
from whywait._systems.common.trial import Row, offered, own_jobs, parts, usual
from whywait._systems.slurm.access import Access
from whywait._systems.slurm.sbatch import time_text


def kinds(trace: Trace, asked: Asked) -> list[Iterator[Choice]]:
    access, job = Access(trace), asked.job
    own = own_jobs(trace, job).drop_nulls("start_s")
    own = own.filter(tenant=job["tenant"])

    def allowed(choices: Iterable[Choice]) -> Iterator[Choice]:
        for label, (row, groups) in choices:
            row = access.derived(row)
            is_open = not row["pool"] or not all(access.refusal(row, pool) for pool in parts(row["pool"]))
            if is_open and all(
                _is_within(access, row, key) for key in ("qos", "pool_qos") if row[key] != job[key]
            ):
                yield label, Asked(row, groups)

    types = offered((trace.nodes if access.is_whole else own)["gpu_type"])
    anywhere = [None] if access.is_whole or own.filter(pl.col("gpus") > 0)["gpu_type"].has_nulls() else []
    every = (
        _shorter(asked),
        _partitions(access, asked, offered(own["pool"])),
        _qualities(asked, own),
        other_types(asked, [*anywhere, *types] if len(offered(trace.nodes["gpu_type"])) > 1 else []),
        fewer_gpus(asked),
    )
    return list(map(allowed, every))


def _is_within(access: Access, job: Row, key: str) -> bool:
    """A trace lacks a QOS's limits on one job, so a job as large and as long must have run under it."""
    if job[key] is None:
        return True
    ran = access.started.filter(pl.col(key) == job[key])
    is_as_long = (ran["time_limit_s"] >= (job["time_limit_s"] or float("inf"))).fill_null(True)
    return bool((ran["gpus"] >= job["gpus"]).any() and is_as_long.any())


def _limited(asked: Asked, limit_s: int) -> Asked:
    assumed_s = asked.job["assumed_s"]
    return asked.but(time_limit_s=limit_s, assumed_s=assumed_s and min(assumed_s, limit_s))


def _shorter(asked: Asked) -> Iterator[Choice]:
    limit_s = asked.job["time_limit_s"] or 0
    for minutes in filter(None, (limit_s // 120, limit_s // 240)):
        yield f"-t {time_text(minutes * 60)}", _limited(asked, minutes * 60)


def _partitions(access: Access, asked: Asked, used: list[str]) -> Iterator[Choice]:
    """Those that the user knows come first. A partition for shorter jobs comes with its MaxTime."""
    job, limit_s = asked.job, asked.job["time_limit_s"]
    associations = access.trace.quotas.filter(pl.col("user") == pl.lit(job["user"]), tenant=job["tenant"])
    bound = set(associations["pool"])
    for pool in sorted(access.pools if job["pool"] else (), key=lambda name: name not in used):
        is_open = (
            access.is_whole and not access.is_for_some_groups(pool) and (not bound or bound & {None, pool})
        )
        if pool in parts(job["pool"]) or not (is_open or pool in used):
            continue
        longest = access.longest_s(pool)
        if not (longest and limit_s and longest < limit_s):
            yield f"-p {pool}", asked.but(pool=pool)
        elif longest >= min(limit_s // 4, job["assumed_s"] or limit_s):
            yield f"-p {pool} -t {time_text(longest)}", _limited(asked.but(pool=pool), longest)


def _qualities(asked: Asked, own: pl.DataFrame) -> Iterator[Choice]:
    """No export lists an association's QOS, so only the user's own jobs show which they have."""
    ranks = {qos: usual(own.filter(qos=qos)["priority"]) for qos in offered(own["qos"])}
    for qos in sorted(ranks, key=lambda name: -(ranks[name] or 0)):
        if qos != asked.job["qos"]:
            yield f"--qos={qos}", asked.but(qos=qos, priority=ranks[qos])
