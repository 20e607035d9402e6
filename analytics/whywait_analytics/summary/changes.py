"""What changed since an earlier report.

A history that only grows dilutes a recent change, so the jobs that arrived since are also told apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from whywait_analytics.facts import Facts
from whywait_analytics.periods import Period
from whywait_analytics.queries import Row
from whywait_analytics.words import MISSING, clip, count, duration, listing, number, percent

if TYPE_CHECKING:
    from whywait_analytics.summary.earlier import Earlier


@dataclass(frozen=True)
class Changes:
    facts: Facts
    earlier: "Earlier"

    @property
    def title(self) -> str:
        return f"Since {clip(self.earlier.date)}" if self.earlier.date else "Since the last report"

    @property
    def recent(self) -> Period | None:
        """The time since the earlier report's last job, if any job arrived in it."""
        period = Period.of(self.facts, self.earlier.last_submit_s + 1)
        return period if period.waits["jobs"] else None

    @property
    def jobs_added(self) -> int:
        return self.facts.trace["jobs"] - self.earlier.jobs

    def newly(self, met: bool) -> list[Row]:
        """An objective that is new, or had no data, counts too."""
        before = {(row.objective, row.tenant): row.met for row in self.earlier.objectives}
        return [
            {"objective": row["objective"], "tenant": row["tenant"]}
            for row in self.facts.objectives
            if row["met"] is met and before.get((row["objective"], row["tenant"])) is not met
        ]

    @property
    def headline(self) -> str:
        if not (recent := self.recent):
            return f"No new {self.facts.noun} has started or queued."
        waits = recent.waits
        cause = f" Their largest cause was {self._label(recent.main_cause)}." if recent.main_cause else ""
        return (
            f"The {count(waits['jobs'], self.facts.noun)} that arrived since waited "
            f"{'at least ' * bool(waits['cut_short_jobs'])}{duration(waits['mean_wait_s'])} on average, "
            f"against {duration(self.earlier.waits.mean_wait_s)} in the last report.{cause}"
        )

    def sentences(self) -> Iterator[str]:
        facts, before = self.facts, self.earlier.waits
        if (before.policy, before.basis == "replayed") != (facts.policy, facts.basis == "replayed"):
            yield (
                f"The earlier report was about {clip(before.policy)} and this one is about "
                f"{clip(facts.policy)}, so they are not like for like."
            )
        if self.jobs_added < 0:
            yield (
                f"The trace has {count(-self.jobs_added, 'job')} fewer than it had, "
                "so it is not the same history grown longer."
            )
        else:
            yield (
                f"The trace has grown by {count(self.jobs_added, 'job')}, to {number(facts.trace['jobs'])}."
                if self.jobs_added
                else "No job was added."
            )
        if before.main_cause != self._main_cause:
            yield (
                f"Over the whole trace, the main cause has changed from {self._label(before.main_cause)} to "
                f"{self._label(self._main_cause)}."
            )
        for met, word in ((False, "missed"), (True, "met")):
            names = [
                clip(row["objective"]) + (f" ({clip(row['tenant'])})" if row["tenant"] else "")
                for row in self.newly(met)
            ]
            if names:
                yield f"Newly {word}: {listing(names, 8)}."

    def rows(self) -> Iterator[tuple[str, str, str, str]]:
        """A figure's name, then its value in the earlier report, now, and since."""
        before, now, recent = self.earlier.waits, self.facts.waits, self.recent
        since = recent.waits if recent else dict.fromkeys(now)
        noun = self.facts.noun
        yield (
            f"{noun[0].upper()}{noun[1:]}s",
            number(before.jobs),
            number(now["jobs"]),
            number(since["jobs"] or 0),
        )
        yield (
            "Mean wait",
            duration(before.mean_wait_s),
            duration(now["mean_wait_s"]),
            duration(since["mean_wait_s"]),
        )
        yield (
            "90th percentile",
            duration(before.p90_wait_s),
            duration(now["p90_wait_s"]),
            duration(since["p90_wait_s"]),
        )
        yield (
            "Main cause",
            self._label(before.main_cause),
            self._label(self._main_cause),
            self._label(recent.main_cause) if recent else MISSING,
        )
        yield (
            "GPU-hours unallocated while jobs waited",
            _unallocated(self.earlier.model_dump()["gpu_hours"]),
            _unallocated(self.facts.gpu_hours),
            _unallocated(recent.gpus if recent else None),
        )
        if measured := self.facts.utilisation:
            idle = self.earlier.utilisation.idle_gpu_h if self.earlier.utilisation else None
            yield (
                "GPU-hours allocated but idle (measured)",
                number(idle),
                number(measured["idle_gpu_h"]),
                MISSING,
            )

    def record(self) -> Row:
        earlier, recent = self.earlier, self.recent
        return {
            "since": earlier.date,
            "text": " ".join([self.headline, *self.sentences()]),
            "jobs_added": self.jobs_added,
            "earlier": earlier.model_dump(include={"waits", "gpu_hours", "utilisation"}),
            "new_jobs": recent and recent.record() | {"gpu_hours": recent.gpus},
            "newly_missed": self.newly(False),
            "newly_met": self.newly(True),
        }

    @property
    def _main_cause(self) -> str | None:
        return self.facts.main_cause["cause"] if self.facts.main_cause else None

    def _label(self, cause: str | None) -> str:
        return self.facts.causes[cause]["label"] if cause else "none"


def _unallocated(hours: Row | None) -> str:
    if not hours or not hours["cluster_gpu_h"]:
        return MISSING
    return f"{number(hours['wanted_gpu_h'])} ({percent(hours['wanted_gpu_h'] / hours['cluster_gpu_h'])})"
