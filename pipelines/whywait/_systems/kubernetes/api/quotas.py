"""ClusterQueues and Cohorts as rows of the `quotas` table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from whywait._errors import WhywaitError
from whywait._files.limits import DEEPEST_TREE
from whywait._model.trace import COHORT
from whywait._systems.kubernetes.api.objects import QuotaHolder
from whywait._systems.kubernetes.api.resources import BYTES_PER_GB, is_gpu

Row = dict[str, Any]
Key = tuple[str, str | None]  # a column of `quotas`, and for GPUs their type


@dataclass(frozen=True)
class _Share:
    nominal: float = 0
    borrowing: float | None = None  # null: no limit
    lending: float | None = None

    @property
    def lendable(self) -> float:
        return self.nominal if self.lending is None else self.lending

    def __add__(self, other: "_Share") -> "_Share":
        """Two flavors taken as one."""
        return _Share(
            self.nominal + other.nominal,
            None if self.borrowing is None or other.borrowing is None else self.borrowing + other.borrowing,
            None if self.lending is None and other.lending is None else self.lendable + other.lendable,
        )


def quota_rows(holders: Iterable[QuotaHolder], flavor_types: Mapping[str, str]) -> list[Row]:
    """Undated quota rows for the ClusterQueues and Cohorts that exist at one moment.

    `flavor_types` gives the GPU type of each flavor that has one. Flavors of one type are summed. So are
    all the flavors of a tree of queues if one of them has no type, since a row cannot say "the other GPUs".
    """
    tenants = {_tenant(holder): holder for holder in holders}
    lines = {tenant: _lineage(tenant, tenants) for tenant in tenants}
    untyped = {lines[t][-1] for t, holder in tenants.items() if set(gpu_flavors(holder)) - set(flavor_types)}
    shares = {t: _shares(h, {} if lines[t][-1] in untyped else flavor_types) for t, h in tenants.items()}

    totals: dict[str, dict[Key, float]] = defaultdict(lambda: defaultdict(float))
    for tenant, line in lines.items():
        for member in line:
            total = totals[member]
            for key, share in shares[tenant].items():
                total[key] += share.nominal
    return [
        row
        for tenant in sorted(totals)
        for row in _rows(tenant, tenants.get(tenant), shares.get(tenant, {}), totals[tenant])
    ]


def gpu_flavors(holder: QuotaHolder) -> list[str]:
    """The flavors in which a queue has a GPU quota, even of zero."""
    flavors = (flavor for group in holder.resource_groups for flavor in group.flavors)
    return [flavor.name for flavor in flavors if any(is_gpu(each.name) for each in flavor.resources)]


def are_summed(flavors: Sequence[str], flavor_types: Mapping[str, str]) -> bool:
    kinds = {flavor_types.get(name) for name in flavors}
    return len(flavors) > 1 and (None in kinds or len(kinds) < len(flavors))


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


def _shares(holder: QuotaHolder, flavor_types: Mapping[str, str]) -> dict[Key, _Share]:
    shares: dict[Key, _Share] = {}
    for group in holder.resource_groups:
        for flavor in group.flavors:
            for quota in flavor.resources:
                key: Key
                if is_gpu(quota.name):
                    key = "gpus", flavor_types.get(flavor.name)
                elif quota.name in ("cpu", "memory"):
                    key = "cpus" if quota.name == "cpu" else "memory_gb", None
                else:
                    continue
                share = _Share(quota.nominal_quota, quota.borrowing_limit, quota.lending_limit)
                shares[key] = shares[key] + share if key in shares else share
    return shares


def _rows(
    tenant: str, holder: QuotaHolder | None, own: Mapping[Key, _Share], totals: Mapping[Key, float]
) -> Iterator[Row]:
    parent = COHORT + holder.parent if holder and holder.parent else None
    by_type: dict[str | None, Row] = defaultdict(dict)
    for (column, gpu_type), nominal in totals.items():
        share = own.get((column, gpu_type), _Share()) if parent else _Share(borrowing=0, lending=0)
        ceiling = None if share.borrowing is None else nominal + share.borrowing
        if column == "gpus":
            by_type[gpu_type] |= {"gpus": nominal, "ceiling": ceiling, "lendable": share.lending}
        elif ceiling is not None:
            # These columns are hard limits, so they hold the most that borrowing can reach.
            by_type[None][column] = ceiling / BYTES_PER_GB if column == "memory_gb" else ceiling
    # Even with no limit of its own, a tenant needs a row to name its parent.
    for gpu_type in sorted(by_type, key=lambda name: name or "") or [None]:
        weight = holder.weight if holder else None
        yield {"tenant": tenant, "gpu_type": gpu_type, "parent": parent, "weight": weight} | by_type[gpu_type]
