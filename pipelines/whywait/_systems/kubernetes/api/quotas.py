"""ClusterQueues and Cohorts as rows of the `quotas` table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from whywait._errors import WhywaitError
from whywait._files.limits import DEEPEST_TREE
from whywait._model.trace import COHORT
from whywait._systems.kubernetes.api.kueue import QuotaHolder
from whywait._systems.kubernetes.api.resources import BYTES_PER_GB, gpus_in

Row = dict[str, Any]
Key = tuple[str, str | None]  # a column of `quotas`, and a flavor that has GPUs

_COLUMNS = {"cpu": ("cpus", 1.0), "memory": ("memory_gb", 1 / BYTES_PER_GB)}


@dataclass(frozen=True)
class _Share:
    nominal: float = 0
    borrowing: float | None = None  # null: no limit
    lending: float | None = None

    @property
    def lendable(self) -> float:
        return self.nominal if self.lending is None else self.lending

    def __add__(self, other: "_Share") -> "_Share":
        """Two quotas taken as one."""
        return _Share(
            self.nominal + other.nominal,
            None if self.borrowing is None or other.borrowing is None else self.borrowing + other.borrowing,
            None if self.lending is None and other.lending is None else self.lendable + other.lendable,
        )


def quota_rows(holders: Iterable[QuotaHolder], flavor_types: Mapping[str, str]) -> list[Row]:
    """Undated quota rows for the ClusterQueues and Cohorts that exist at one moment.

    `flavor_types` gives the GPU type of each flavor that has one. Each flavor with GPUs has a row, in the
    queue's order. CPUs and memory that are not in the GPUs' resource group are summed over their flavors.
    """
    tenants = {_tenant(holder): holder for holder in holders}
    lines = {tenant: _lineage(tenant, tenants) for tenant in tenants}
    has_choice = len({name for holder in tenants.values() for name in gpu_flavors(holder)}) > 1
    shares = {tenant: _shares(holder, has_choice) for tenant, holder in tenants.items()}
    totals: dict[str, dict[Key, float]] = defaultdict(lambda: defaultdict(float))
    for tenant, line in lines.items():
        for member in line:
            total = totals[member]
            for key, share in shares[tenant].items():
                total[key] += share.nominal
    rows = [
        row | {"gpu_type": flavor_types.get(row["flavor"]), "flavor": row["flavor"] if has_choice else None}
        for tenant in sorted(totals)
        for row in _rows(tenant, tenants.get(tenant), shares.get(tenant, {}), totals[tenant])
    ]
    merged: dict[tuple[str | None, ...], Row] = defaultdict(dict)
    for row in rows:
        merged[row["tenant"], row["flavor"], row["gpu_type"]] |= row
    return list(merged.values())


def gpu_flavors(holder: QuotaHolder) -> list[str]:
    """The flavors in which a queue has a GPU quota, even of zero."""
    flavors = (flavor for group in holder.resource_groups for flavor in group.flavors)
    return [flavor.name for flavor in flavors if any(gpus_in(each.name) for each in flavor.resources)]


def _tenant(holder: QuotaHolder) -> str:
    return COHORT + holder.name if holder.kind == "Cohort" else holder.name


def _lineage(tenant: str, tenants: Mapping[str, QuotaHolder]) -> list[str]:
    """A tenant and the cohorts above it. A cohort needs no object of its own."""
    line = [tenant]
    while line[-1] in tenants and (parent := tenants[line[-1]].parent):
        if COHORT + parent in line:
            raise WhywaitError(
                f"Cohort {parent} is its own ancestor, so Kueue admits nothing under it. "
                "Correct its spec.parentName, or leave out the dumps that hold the cycle."
            )
        line.append(COHORT + parent)
        if len(line) > DEEPEST_TREE:
            raise WhywaitError(
                f"{tenant} lies under {DEEPEST_TREE} or more cohorts. Correct their spec.parentName."
            )
    return line


def _shares(holder: QuotaHolder, has_choice: bool) -> dict[Key, _Share]:
    shares: dict[Key, _Share] = {}
    for group in holder.resource_groups:
        for flavor in group.flavors:
            goes_with_gpus = has_choice and any(gpus_in(each.name) for each in flavor.resources)
            for quota in flavor.resources:
                key: Key
                if unit := gpus_in(quota.name):
                    key = "gpus", flavor.name
                elif quota.name in _COLUMNS:
                    column, unit = _COLUMNS[quota.name]
                    key = column, flavor.name if goes_with_gpus else None
                else:
                    continue
                limits = (each and each * unit for each in (quota.borrowing_limit, quota.lending_limit))
                share = _Share(quota.nominal_quota * unit, *limits)
                shares[key] = shares[key] + share if key in shares else share
    return shares


def _rows(
    tenant: str, holder: QuotaHolder | None, own: Mapping[Key, _Share], totals: Mapping[Key, float]
) -> Iterator[Row]:
    parent = COHORT + holder.parent if holder and holder.parent else None
    by_flavor: dict[str | None, Row] = defaultdict(dict)
    for (column, flavor), nominal in totals.items():
        share = own.get((column, flavor), _Share()) if parent else _Share(borrowing=0, lending=0)
        ceiling = None if share.borrowing is None else nominal + share.borrowing
        if column == "gpus":
            by_flavor[flavor] |= {"gpus": nominal, "ceiling": ceiling, "lendable": share.lending}
        else:
            by_flavor[flavor] |= {column: ceiling, f"guaranteed_{column}": nominal}
    # Even with no limit of its own, a tenant needs a row to name its parent.
    for flavor in list(by_flavor) or [None]:
        weight = holder.weight if holder else None
        yield {"tenant": tenant, "flavor": flavor, "parent": parent, "weight": weight} | by_flavor[flavor]
