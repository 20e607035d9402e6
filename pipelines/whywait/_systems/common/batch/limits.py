"""Limits on sets of jobs, as rows of quotas."""

from collections import Counter
from collections.abc import Collection, Mapping
from itertools import combinations
from typing import NamedTuple

import polars as pl

from whywait._model.trace import DEFAULT_TENANT, QUOTAS
from whywait._systems.common.draft import Draft

AS_TODAY = "The limits are as exported, and are taken to have held throughout."
_HOLDERS = ("user", "tenant", "qos")
_CHOICES = [names for size in (1, 2, 3) for names in combinations(_HOLDERS, size)]


class Owner(NamedTuple):
    user: str | None
    tenant: str
    qos: str | None  # the queue
    group: str | None
    project: str | None


class Limits:
    """A scheduler's rule becomes a row if a user, tenant or queue, or several, pick out just its jobs."""

    def __init__(self, runs: pl.DataFrame, draft: Draft) -> None:
        owners = (
            runs.select(Owner._fields)
            .unique()
            .cast(pl.String)
            .with_columns(pl.col("tenant").fill_null(DEFAULT_TENANT))
        )
        self.owners = [Owner(*row) for row in owners.sort(Owner._fields).iter_rows()]
        self._sizes = Counter(_holder(owner, names) for owner in self.owners for names in _CHOICES)
        self._rows: dict[tuple[str | None, ...], dict[str, float]] = {}
        self._draft = draft

    def add(self, members: Collection[Owner], by: Collection[str], caps: Mapping[str, float]) -> None:
        """The jobs of `members` share the caps. `by` are the fields of an owner that the rule names."""
        if not members or not caps:
            return
        named = {"tenant" if name in ("group", "project") else name for name in by}
        for names in sorted(_CHOICES, key=lambda names: len(named ^ set(names))):
            holder, *others = {_holder(owner, names) for owner in members}
            if not others and self._sizes[holder] == len(members) and sum(map(bool, holder)) == len(names):
                row = self._rows.setdefault(holder, {})
                row |= {name: min(cap, row.get(name, cap)) for name, cap in caps.items()}
                return
        self.leave_out()

    def leave_out(self) -> None:
        text = (
            "Limits that are left out, as they are not on the GPUs, CPUs or jobs of a user, tenant or queue"
        )
        self._draft.assume_for(1, "quotas", text)

    def finish(self) -> None:
        rows = [
            dict(zip(_HOLDERS, holder, strict=True))
            | {name: int(cap) if name == "jobs" else cap for name, cap in caps.items()}
            for holder, caps in self._rows.items()
        ]
        self._draft.quotas = pl.DataFrame(rows, QUOTAS)
        if rows:
            self._draft.assume("quotas", AS_TODAY)


def _holder(owner: Owner, names: Collection[str]) -> tuple[str | None, ...]:
    return tuple((getattr(owner, name) or "") if name in names else None for name in _HOLDERS)
