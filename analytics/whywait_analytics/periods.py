"""How the jobs submitted in a period fared, in figures that do not grow with its length."""

from dataclasses import dataclass

from whywait_analytics.facts import Facts
from whywait_analytics.queries import Row, Table
from whywait_analytics.words import CAUSES, DAY


@dataclass(frozen=True)
class Period:
    facts: Facts
    from_s: int
    until_s: int

    @classmethod
    def of(cls, facts: Facts, from_s: int | None = None, until_s: int | None = None) -> "Period":
        """Cut to the time during which jobs arrived, so that rates are not diluted by days without data."""
        first, end = facts.trace["first_submit_s"], facts.trace["last_submit_s"] + 1
        return cls(
            facts,
            first if from_s is None else max(from_s, first),
            end if until_s is None else min(until_s, end),
        )

    def table(self, name: str) -> Table:
        return self.facts.table(name, "periods", from_s=self.from_s, until_s=self.until_s)

    @property
    def days(self) -> float:
        return (self.until_s - self.from_s) / DAY

    @property
    def waits(self) -> Row:
        return self.table("waits").rows[0]

    @property
    def gpus(self) -> Row | None:
        row = self.table("gpus").rows[0]
        return row if row["cluster_gpu_h"] else None

    @property
    def main_cause(self) -> str | None:
        waits = self.waits
        return max(sorted(CAUSES), key=lambda cause: waits[f"{cause}_s"]) if waits["waited_jobs"] else None

    def record(self) -> Row:
        """For a JSON summary."""
        facts, waits = self.facts, self.waits
        kept = ("jobs", "waited_jobs", "cut_short_jobs", "mean_wait_s", "p50_wait_s", "p90_wait_s")
        return (
            {"policy": facts.policy, "basis": facts.basis, "from_s": self.from_s, "until_s": self.until_s}
            | {key: waits[key] for key in kept}
            | {
                "main_cause": self.main_cause,
                "mean_wait_by_cause_s": {cause: waits[f"{cause}_s"] for cause in CAUSES},
            }
        )

    @property
    def main_share(self) -> float | None:
        return self.waits[f"{self.main_cause}_s"] / self.waits["mean_wait_s"] if self.main_cause else None
