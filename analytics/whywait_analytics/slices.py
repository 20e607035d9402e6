"""The facts of some of a trace's jobs: a tenant's, a user's or a pool's, or those submitted in a period."""

import re
from typing import NamedTuple

from whywait_analytics.facts import MOST_TENANTS, Facts
from whywait_analytics.periods import Period
from whywait_analytics.queries import Row, Table, filled, run_sql
from whywait_analytics.timegrid import TimeGrid
from whywait_analytics.words import DAY, clip, day, moment, term

CONDITIONS = {
    "tenant": "tenant = $own_tenant",
    "user": '"user" = $own_user',
    "pool": "job_id IN (SELECT job_id FROM main.jobs WHERE trace = $trace "
    "AND list_contains(string_split(pool, '|'), $own_pool))",
    "from_s": "submit_s >= $own_from_s",
    "until_s": "submit_s < $own_until_s",
}
OF_JOBS = re.compile(r"(FROM|JOIN) outcomes\b")


class Scope(NamedTuple):
    tenant: str | None = None
    user: str | None = None
    pool: str | None = None
    from_s: int | None = None
    until_s: int | None = None

    @property
    def is_period(self) -> bool:
        """And nothing narrower."""
        return (self.tenant, self.user, self.pool) == (None, None, None)


EVERYONE = Scope()


def within(facts: Facts, scope: Scope) -> Facts:
    return facts if scope == EVERYONE else Slice(facts, scope)


class Slice(Facts):
    """Any query that reads `outcomes` sees only these jobs there. Any other is the whole trace's."""

    def __init__(self, whole: Facts, scope: Scope) -> None:
        vars(self).update(vars(whole))
        self._whole, self.scope, self._tables = whole, scope, {}
        stated = (CONDITIONS[key] for key, value in scope._asdict().items() if value is not None)
        self._condition = " AND ".join(stated)
        own = self.table("extent", "slices").rows[0]
        self.trace = whole.trace | (own if own["jobs"] else {"jobs": 0, "tenants": 0})

    @property
    def whole(self) -> Facts:
        return self._whole

    @property
    def condition(self) -> str:
        return filled(self._condition, self._given({}))

    @property
    def period(self) -> Period:
        return Period.of(self.whole, self.scope.from_s, self.scope.until_s)

    @property
    def whose(self) -> str:
        names = {"tenant": self.scope.tenant, "user": self.scope.user, "pool": self.scope.pool}
        return ", ".join(
            f"{term(kind, self.trace['format'])} {clip(name)}" for kind, name in names.items() if name
        )

    @property
    def when(self) -> str:
        ends = {"from": self.scope.from_s, "before": self.scope.until_s}
        known = {word: at_s for word, at_s in ends.items() if at_s is not None}
        said = [
            f"{word} {(moment if at_s % DAY else day)(at_s, self.trace['calendar'])}"
            for word, at_s in known.items()
        ]
        return f"submitted {' and '.join(said)}" if said else ""

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.whose, self.when]))

    def table(self, name: str, folder: str = "report", /, **parameters: object) -> Table:
        if (folder, name) == ("report", "limits"):
            folder = "slices"
        if (folder, name) == ("report", "backlog"):  # The queue is everyone's, at all times.
            return Table(name, [], "")
        key = (folder, name, *parameters.items())
        if key not in self._tables:
            sql, given = self.prepared(f"{folder}/{name}", **parameters)
            if not OF_JOBS.search(sql):
                return self.whole.table(name, folder, **parameters)
            self._tables[key] = run_sql(self.con, name, sql, given)
        return self._tables[key]

    def prepared(self, path: str, **parameters: object) -> tuple[str, Row]:
        sql, given = super().prepared(path, **parameters)
        if OF_JOBS.search(sql):
            sql = f"WITH outcomes AS (FROM main.outcomes WHERE {self._condition})\nFROM (\n{sql})"
        return sql, given

    def _given(self, parameters: Row) -> Row:
        return super()._given(
            {f"own_{key}": value for key, value in self.scope._asdict().items()} | parameters
        )

    @property
    def gpu_hours(self) -> Row | None:
        """Free GPUs are no one's, so only a period has any."""
        hours = self.period.gpus if self.scope.is_period else None
        return hours and hours | {"elsewhere_gpu_h": None}

    def quotas(self, most: int = MOST_TENANTS) -> Table:
        """Over all of the trace's time."""
        if self.scope.tenant is None:
            return self.whole.quotas(most)
        table = self.whole.quotas()
        where = filled(CONDITIONS["tenant"], self._given({}))
        return Table(table.name, table.where(tenant=self.scope.tenant), f"FROM (\n{table.sql}) WHERE {where}")

    @property
    def quota_grid(self) -> TimeGrid:
        return self.whole.quota_grid
