"""A purchase as an order: whole nodes of named kinds, with the quota that lets tenants use them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whywait._policies.changes import Change
from whywait._studies.advice.goal import Goal
from whywait._studies.advice.trials import LEAST_GAIN, Trial, Trials
from whywait._studies.figures import gpus_asked, job_gpus, job_tenants
from whywait._studies.hardware import gpus_in_service, kind_in_words, node_kinds
from whywait._studies.quotas import latest_rows, leaf_quotas
from whywait._studies.replays import Draws
from whywait._studies.sweep import HOURS_PER_YEAR
from whywait_analytics.words import listing, number
from whywait_replay.compiled.records import PLENTY, Flags
from whywait_replay.workload import Workload

MORE_GPUS = "more_gpus"
MOST_KINDS, MOST_ITEMS = 4, 3
PROBE, MOST_GROWTH = 0.1, 3  # of the cluster
ENOUGH = 0.5  # of the objective
NEARLY_ALL = 0.9
MOST_STEPS = 4

Order = Mapping[int, int]  # how many are bought, by the node that they are like


def offered_load(workload: Workload, added_gpus: float = 0) -> float:
    """The share of the cluster's GPU time that jobs ask for."""
    return float(gpus_asked(workload).sum()) / max(1.0, gpus_in_service(workload) + added_gpus)


@dataclass(frozen=True, eq=False)
class Shop:
    baseline: Draws

    @cached_property
    def is_one_machine(self) -> bool:
        """As in an SWF log. It grows by single GPUs."""
        gpus = self.baseline.workload.nodes.gpus
        return len(gpus) == 1 and gpus[0] > 16

    def gpus(self, order: Order) -> int:
        sizes = self.baseline.workload.nodes.gpus
        return sum(
            bought * (1 if self.is_one_machine else int(sizes[node])) for node, bought in order.items()
        )

    def share(self, node: int) -> float:
        """What one more such node adds to the cluster: to its GPUs, or if it has none, to its CPUs."""
        nodes = self.baseline.workload.nodes
        if nodes.gpus[node] or nodes.cpus[node] >= PLENTY:
            return max(1, self.gpus({node: 1})) / max(1, nodes.gpus.sum())
        return max(1, nodes.cpus[node]) / max(1, nodes.cpus[nodes.cpus < PLENTY].sum())

    def price(self, node: int, goal: Goal) -> float | None:
        nodes = self.baseline.workload.nodes
        labels = (nodes.name[node], nodes.gpu_type[node], *sorted(nodes.pools[node]), "")
        return next((goal.prices[label] for label in labels if label in goal.prices), None)

    def cost(self, order: Order, goal: Goal) -> dict[str, float | None]:
        prices = [(self.price(node, goal), bought) for node, bought in order.items()]
        known = [price * bought for price, bought in prices if price is not None]
        hourly = None if goal.price is None else self.gpus(order) * HOURS_PER_YEAR * goal.price
        return {"cost": sum(known) if len(known) == len(prices) else None, "added_cost_per_year": hourly}

    def kinds(self) -> list[int]:
        """Those for which jobs wait most."""
        waited = {kind.node: self._waited(kind.node).sum() for kind in node_kinds(self.baseline.workload)}
        return sorted((node for node in waited if waited[node]), key=lambda node: -waited[node])[:MOST_KINDS]

    def _waited(self, node: int) -> np.ndarray:
        """By each job that could use such a node."""
        workload, waits = self.baseline.workload, self.baseline(0)
        nodes, merges = workload.nodes, self.baseline.policy.sharing.pools == "merge"
        suits: Flags = np.array(
            [
                any(
                    (merges or not group.needs.pools or group.needs.pools & nodes.pools[node])
                    and (not group.needs.gpu_types or nodes.gpu_type[node] in group.needs.gpu_types)
                    and (nodes.gpus[node] or not group.gpus)
                    for group in demand.groups
                )
                for demand in workload.demands
            ]
        )
        gpus = job_gpus(workload)
        return waits.wait * waits.finished * suits[workload.jobs.demand] * ((gpus > 0) | (not gpus.any()))

    def change(self, order: Order) -> Change:
        nodes, gpus = self.baseline.workload.nodes, self.gpus(order)
        if self.is_one_machine:
            amounts = {"size": round(1 + gpus / int(nodes.gpus[0]), 9)}
            return Change(MORE_GPUS, "size", "capacity", f"add {gpus:,} GPUs to the machine", amounts=amounts)
        quotas = self._quotas(order)
        title = "add " + ", and ".join(kind_in_words(nodes, node, bought) for node, bought in order.items())
        raised = [f"{label.replace(':', ' in ')} to {number(amount)}" for label, amount in quotas.items()]
        title += f", and raise the quota of {listing(raised)}" if raised else ""
        amounts = {f"add_nodes.{nodes.name[node]}": float(bought) for node, bought in order.items()}
        amounts |= {f"quota.{label}": amount for label, amount in quotas.items()}
        return Change(MORE_GPUS, "size", "capacity", title, amounts=amounts)

    def _quotas(self, order: Order) -> dict[str, float]:
        """Where quotas divide the cluster, the new GPUs go to the tenants who wait for them, as they wait."""
        workload, policy = self.baseline.workload, self.baseline.policy
        (tenants, of_job), quota, nodes = job_tenants(workload), leaf_quotas(workload, policy), workload.nodes
        asked = np.bincount(of_job, gpus_asked(workload), len(tenants))
        covered = asked[np.isin(tenants, list(quota))].sum() >= NEARLY_ALL * asked.sum()
        # Caps that add up to far more than there is divide nothing, and raising them is a change of its own.
        if policy.sharing.mode == "none" or not covered or sum(quota.values()) > 1.5 * nodes.gpus.sum():
            return {}
        raised: dict[str, float] = {}
        for node, bought in order.items():
            waited = dict(zip(tenants, np.bincount(of_job, self._waited(node), len(tenants)), strict=True))
            rows = {
                tenant: row
                for tenant in tenants
                for row in reversed(latest_rows(workload, policy, tenant))
                if waited[tenant] and self._is_of(node, row.flavor, row.gpu_type)
            }
            ends = np.cumsum([0, *map(waited.__getitem__, rows)])
            shares = np.diff(np.rint(ends / (ends[-1] or 1) * bought * nodes.gpus[node])).tolist()
            for (tenant, row), gpus in zip(rows.items(), shares, strict=True):
                label = f"{tenant}:{row.flavor}" if row.flavor else tenant
                raised |= {label: raised.get(label, row.gpus or 0) + gpus} if gpus else {}
        return raised

    def _is_of(self, node: int, flavor: str | None, gpu_type: str | None) -> bool:
        nodes = self.baseline.workload.nodes
        if flavor and any(flavor in each for each in nodes.features):
            return flavor in nodes.features[node]
        return gpu_type in (None, nodes.gpu_type[node])


class Purchase:
    """The nodes that are worth most, up to the fewest that halve the objective. Other kinds may follow."""

    def __init__(self, trials: Trials, sample: Trials | None = None) -> None:
        """Where replays are costly, the `sample` narrows down the kinds."""
        self.trials, self.shop = trials, Shop(trials.baseline)
        self.kinds = self.shop.kinds()
        self.tried: dict[tuple[tuple[int, int], ...], Trial] = {}
        if sample and (early := Purchase(sample)).kinds:
            self.kinds = early._best_kinds({}, early.kinds)

    def best(self) -> Order | None:
        order, kinds = dict[int, int](), self.kinds
        while kinds and len(order) < MOST_ITEMS and not (order and self._is_enough(order)):
            orders = [order | {node: self._how_many(order, node)} for node in self._best_kinds(order, kinds)]
            more = max(orders, key=self._worth)
            kinds = [node for node in kinds if node not in more]
            if self._gain(more) - self._gain(order) < LEAST_GAIN or (
                order and self._worth(more) <= self._worth(order)
            ):
                break
            order = more
        return order or None

    def trial(self, order: Order) -> Trial:
        return self._all([order])[0]

    def _all(self, orders: Sequence[Order]) -> list[Trial]:
        new = [order for order in orders if tuple(order.items()) not in self.tried]
        found = self.trials.of("Trying more nodes", [(self.shop.change(order),) for order in new])
        self.tried |= dict(zip((tuple(order.items()) for order in new), found, strict=True))
        return [self.tried[tuple(order.items())] for order in orders]

    def _gain(self, order: Order) -> float:
        return self.trial(order).comparison.share if order else 0.0

    def _is_enough(self, order: Order) -> bool:
        return self._keeps_up(order) and self._gain(order) >= ENOUGH

    def _probe(self, node: int) -> int:
        return max(1, round(PROBE / self.shop.share(node)))

    def _cost(self, order: Order) -> float:
        """As a share of the cluster. If every kind has a price, those say how the kinds compare."""
        costs = {node: self.shop.share(node) for node in self.kinds}
        prices = {node: self.shop.price(node, self.trials.goal) or 0 for node in self.kinds}
        if all(prices.values()):
            costs = {
                node: price * sum(costs.values()) / sum(prices.values()) for node, price in prices.items()
            }
        return sum(costs[node] * bought for node, bought in order.items())

    def _worth(self, order: Order) -> tuple[bool, float]:
        """First the cluster must keep up. Then each further tenth of it must remove a tenth of the wait."""
        return self._keeps_up(order), self._gain(order) - self._cost(order)

    def _keeps_up(self, order: Order) -> bool:
        return offered_load(self.trials.workload, self.shop.gpus(order)) < 1

    def _best_kinds(self, order: dict[int, int], kinds: list[int]) -> list[int]:
        """The two whose first nodes gain most for what they cost."""
        probes = self._all([order | {node: self._probe(node)} for node in kinds])
        worth = {
            node: (each.comparison.share - self._gain(order)) / self._cost({node: self._probe(node)})
            for node, each in zip(kinds, probes, strict=True)
        }
        best, *others = sorted(kinds, key=lambda node: -worth[node])
        return [best, *(node for node in others[:1] if worth[node] > worth[best] / 2)]

    def _how_many(self, order: dict[int, int], node: int) -> int:
        """Doubling while that is worth it and not yet enough, and then bisecting."""
        most, worth = MOST_GROWTH / self.shop.share(node), dict[int, tuple[bool, float]]()

        def is_enough(bought: int) -> bool:
            worth[bought] = self._worth(order | {node: bought})
            return self._is_enough(order | {node: bought})

        low, high = 0, self._probe(node)
        while (
            not is_enough(high)
            and 2 * high <= most
            and (not worth[high][0] or worth[high] > worth.get(low, (False, 0)))
        ):
            low, high = high, 2 * high
        while high - low > max(1, high // 10) and is_enough(high):  # Closer than a tenth, it is chance.
            middle = (low + high) // 2
            low, high = (low, middle) if is_enough(middle) else (middle, high)
        return max((bought for bought in worth if bought <= high), key=worth.__getitem__)


def steps_of(order: Order) -> Iterator[Order]:
    """The order as it grows node by node, or in a few strides; and one step beyond it."""
    total, (*_, last) = sum(order.values()), order
    stride = -(-total // MOST_STEPS)
    for reached in (*range(stride, total, stride), total):
        before = np.cumsum([0, *order.values()]).tolist()
        counts = {
            node: min(bought, reached - had)
            for (node, bought), had in zip(order.items(), before, strict=False)
        }
        yield {node: bought for node, bought in counts.items() if bought > 0}
    yield {**order, last: order[last] + stride}
