"""Other ways to ask for a pending job, as far as they are alike under every scheduler."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

import polars as pl

from whywait._model.trace import Trace
from whywait._systems.common.trial import Row, can_fit, parts, with_own_limits

MOST_CHOICES = 8


class Asked(NamedTuple):
    job: Row
    groups: list[Row]

    def but(self, **columns: Any) -> "Asked":
        return Asked(self.job | columns, self.groups)


Choice = tuple[str, Asked]  # what to change, and the job after that


def other_types(asked: Asked, types: Iterable[str | None]) -> Iterator[Choice]:
    """None stands for any type. A job that names none has every type already."""
    own = parts(asked.job["gpu_type"])
    for name in types if own and asked.job["gpus"] else ():
        if name not in own:
            groups = [group | {"gpu_type": name if group["gpus"] else None} for group in asked.groups]
            yield (
                f"GPU type {name}" if name else "any GPU type",
                Asked(asked.job | {"gpu_type": name}, groups),
            )


def fewer_gpus(asked: Asked) -> Iterator[Choice]:
    """A half and a quarter, with CPUs and memory in proportion. Fewer nodes or workers come first."""
    job, groups = asked
    for divisor in (2, 4) if len(groups) <= 1 else ():
        width = groups[0]["workers"] if groups else job["nodes"] or 1
        narrower = max(1, width // divisor)
        gpus = narrower * job["gpus"] / width if width >= divisor else job["gpus"] // divisor
        if not 1 <= gpus < job["gpus"]:
            continue
        sizes = {name: job[name] and job[name] * gpus / job["gpus"] for name in ("cpus", "memory_gb")}
        sizes["gpus"] = gpus
        if not groups and sizes["cpus"]:
            sizes["cpus"] = -(-sizes["cpus"] // 1)
        each = {name: total and total / narrower for name, total in sizes.items()}
        yield (
            f"{gpus:g} GPU{'s' * (gpus != 1)} in place of {job['gpus']:g}",
            Asked(
                job | sizes | {"nodes": narrower if job["nodes"] and narrower > 1 else None},
                [group | each | {"workers": narrower} for group in groups],
            ),
        )


def best_of(trace: Trace, asked: Asked, kinds: Iterable[Iterable[Choice]]) -> list[tuple[str, Trace]]:
    """Of those that the hardware can hold, the first of each kind, then the second, and so on."""
    # A job that one node can hold may have asked for just one, which accounting does not tell.
    width = 1 if not asked.job["nodes"] and can_fit(trace, *asked, width=1) else None
    fitting = [(each for each in kind if can_fit(trace, *each[1], width=width)) for kind in kinds]
    in_turn = filter(None, chain.from_iterable(zip_longest(*fitting)))
    return [(label, _changed(trace, other)) for label, other in islice(in_turn, MOST_CHOICES)]


def _changed(trace: Trace, asked: Asked) -> Trace:
    def replaced(table: pl.DataFrame, rows: list[Row]) -> pl.DataFrame:
        is_own = table["job_id"] == asked.job["job_id"]
        at = is_own.arg_max() or 0
        return pl.concat([table[:at], pl.DataFrame(rows, table.schema), table[at:].filter(~is_own[at:])])

    return replace(
        trace,
        jobs=replaced(trace.jobs, [asked.job]),
        groups=replaced(trace.groups, asked.groups),
        quotas=with_own_limits(trace, asked.job),
    )
