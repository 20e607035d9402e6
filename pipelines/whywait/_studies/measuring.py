"""The figures of one replay in a sweep, and their confidence intervals."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from whywait._studies import intervals
from whywait._studies.figures import gpus_asked, mean, percentiles
from whywait._studies.hardware import gpus_in_service
from whywait._studies.replays import Waits
from whywait_replay.compiled.records import Flags, Floats
from whywait_replay.workload import Workload

Row = dict[str, Any]

TOO_FEW = f"fewer than {intervals.FEWEST_JOBS} jobs are compared"
OVERLOADED = "jobs ask for more GPU time than there is"
GROWING = "the wait rises throughout the trace"


class Measured:
    """A replay's compared jobs, in order of arrival. The figures are those of the view `job_measures`."""

    def __init__(self, workload: Workload, waits: Waits, compared: Flags) -> None:
        self.workload, eligible = workload, workload.jobs.eligible
        submitted = eligible if workload.deferred_s is None else eligible - workload.deferred_s
        figures = {"wait": waits.wait, "completion": waits.end - submitted, "slowdown": waits.slowdown}
        rows = np.flatnonzero(compared)
        rows = rows[np.argsort(eligible[rows], kind="stable")]
        self.figures: dict[str, Floats] = {
            name: values[rows].astype(float) for name, values in figures.items()
        }

    def summary(self) -> Row:
        wait, completion, slowdown = self.figures.values()
        return {
            "compared_jobs": len(wait),
            "mean_wait_s": mean(wait),
            **percentiles(wait),
            "mean_completion_s": mean(completion),
            **percentiles(completion, "completion"),
            "mean_slowdown": mean(slowdown),
        }

    def unsteady(self) -> str | None:
        """Why its jobs say nothing of a mean in the long run."""
        if len(self.figures["wait"]) < intervals.FEWEST_JOBS:
            return TOO_FEW
        if gpus_asked(self.workload).sum() > gpus_in_service(self.workload):
            return OVERLOADED
        return GROWING if intervals.rises_throughout(intervals.batch_means(self.figures["wait"])) else None


def interval_rows(before: Measured, after: Measured, flaw: str | None) -> Iterator[Row]:
    """Of SWEEP_INTERVALS. With a `flaw`, no interval is given."""
    own, theirs = flaw or after.unsteady(), before.unsteady()
    for name, values in after.figures.items():
        value, change = mean(values), mean(values - before.figures[name])
        earlier, batches = map(intervals.batch_means, (before.figures[name], values))
        low, high = (None, None) if own else intervals.of_mean(value, batches)
        least, most = (None, None) if own or theirs else intervals.of_change(change, earlier, batches)
        yield {
            "figure": f"mean_{name}",
            "value": value,
            "ci_low": max(low, 1.0) if low and name == "slowdown" else low,
            "ci_high": high,
            "change": change,
            "change_ci_low": least,
            "change_ci_high": most,
            "withheld": own or (theirs and f"in the reference, {theirs}"),
        }
