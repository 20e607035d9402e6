"""Periods that follow one another, the last of which is set against those before."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from whywait_analytics.facts import Facts
from whywait_analytics.queries import Row, Table
from whywait_analytics.slices import EVERYONE, Scope, Slice
from whywait_analytics.words import DAY, change, count, day, duration, moment, percent


@dataclass(frozen=True)
class Series:
    facts: Facts
    bounds: Sequence[int | None]  # a period lies between each two; None is the trace's own end
    scope: Scope = EVERYONE  # whose jobs count

    @cached_property
    def table(self) -> Table:
        """A row for each period that has jobs, oldest first."""
        rows, queries = list[Row](), []
        for from_s, until_s in pairwise(self.bounds):
            own = Slice(self.facts.whole, self.scope._replace(from_s=from_s, until_s=until_s))
            if own.waits["mean_wait_s"] is None:
                continue
            period, waits, main = own.period, own.waits, own.main_cause
            word = day if period.until_s - period.from_s >= 2 * DAY else moment
            ends = (word(at_s, own.trace["calendar"]) for at_s in (period.from_s, period.until_s - 1))
            rows.append(
                {"period": " to ".join(ends), "from_s": period.from_s, "until_s": period.until_s}
                | {key: waits[key] for key in ("jobs", "cut_short_jobs", "mean_wait_s", "p90_wait_s")}
                | {"main_cause": main and main["cause"], "main_share": main and main["share"]}
                | {"change_s": waits["mean_wait_s"] - rows[-1]["mean_wait_s"] if rows else None}
                | {"is_last": until_s == self.bounds[-1]}
            )
            queries.append(f"({own.table('waits').sql})\n")
        return Table("periods", rows, "UNION ALL\n".join(queries))

    @property
    def headline(self) -> str | None:
        """The last period against the one before."""
        rows = self.table.rows
        if len(rows) < 2 or not rows[-1]["is_last"]:
            return None
        before, now = rows[-2:]
        share = now["change_s"] / before["mean_wait_s"] if before["mean_wait_s"] else 0
        differs = (
            f"{change(now['change_s'])}{f' ({percent(abs(share))})' if 0 < abs(share) < 10 else ''} than"
        )
        cut = " Waits that were cut short count as far as they went." * bool(now["cut_short_jobs"])
        return (
            f"{'So far the' if cut else 'The'} mean wait was "
            f"{differs if now['change_s'] else 'the same as'} the "
            f"{duration(before['mean_wait_s'])} of the {count(before['jobs'], self.facts.noun)} "
            f"submitted {before['period']}.{cut}"
        )
