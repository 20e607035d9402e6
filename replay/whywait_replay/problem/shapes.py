"""Turning what a job asks for into the groups of workers that a policy places."""

from typing import NamedTuple

import numpy as np

from whywait_replay.cluster.scores import LEAST_ALLOCATED
from whywait_replay.cluster.state import ANY_DOMAIN, EVERY, LEAF, NVLINK, SPINE, TOP_LEVEL, Group, Shape
from whywait_replay.compiled.records import GPU, NONE, PLENTY, Flags, Table, table
from whywait_replay.policy.parts import Policy
from whywait_replay.problem.fractions import slice_for
from whywait_replay.problem.masks import Masks
from whywait_replay.problem.nodesets import NodeSets
from whywait_replay.workload import Demand, Needs

DOMAINS = {"nvlink": NVLINK, "leaf": LEAF, "spine": SPINE}


class GroupPlan(NamedTuple):
    workers: int
    gpus: int
    cpus: int
    memory: int
    nodeset: int
    divisible: bool = False
    mig_slots: int = 0
    mig_starts: int = 0


class ShapePlan(NamedTuple):
    groups: tuple[GroupPlan, ...]
    gpu_type: int
    apart: bool
    loose: bool
    exclusive: bool
    seeks_domain: bool
    domain: int
    slowdown: float
    mask: int = EVERY
    window: int = 0
    rule: int = NONE
    in_reservation: bool = False
    claims: int = EVERY
    admitted_with_room: bool = False


def _part_of(total: GroupPlan, workers: int, gpus: int) -> GroupPlan:
    cpus, memory = total.cpus * gpus // total.gpus, total.memory * gpus // total.gpus
    return GroupPlan(workers, gpus, cpus, memory, total.nodeset)


def _split_evenly(total: GroupPlan, nodes: int) -> list[GroupPlan]:
    each, extra = divmod(total.gpus // GPU, nodes)
    if each:
        return [_part_of(total, extra, (each + 1) * GPU), _part_of(total, nodes - extra, each * GPU)]
    # Fewer GPUs than nodes: CPUs and memory are what is split.
    worker = total._replace(cpus=total.cpus // nodes, memory=total.memory // nodes, divisible=False)
    with_gpu = -(-total.gpus // GPU)
    bare = GroupPlan(nodes - with_gpu, 0, worker.cpus, worker.memory, total.nodeset)
    return [worker._replace(workers=with_gpu, gpus=min(total.gpus, GPU)), bare]


def _pooled(group: GroupPlan) -> GroupPlan:
    if group.gpus < GPU:
        return group
    gpus, cpus, memory = (group.workers * amount for amount in (group.gpus, group.cpus, group.memory))
    return GroupPlan(1, gpus, cpus, memory, group.nodeset, divisible=True)


def _on_one_node(groups: list[GroupPlan]) -> GroupPlan:
    gpus, cpus, memory = (sum(group.workers * group[i] for group in groups) for i in (1, 2, 3))
    whole = gpus if gpus < GPU else -(-gpus // GPU) * GPU
    return GroupPlan(1, whole, cpus, memory, max(groups, key=lambda group: group.gpus).nodeset)


class Shapes:
    """Collects, for each demand, the shapes to try in turn."""

    def __init__(
        self, nodesets: NodeSets, masks: Masks, policy: Policy, flavor_nodes: dict[int, Flags]
    ) -> None:
        self.nodesets, self.masks, self.policy, self._flavor_nodes = nodesets, masks, policy, flavor_nodes
        self._largest: dict[tuple[int, int], int] = {}
        self._roomiest: dict[tuple[int, int], list[int]] = {}
        self.plans: list[ShapePlan] = []
        self._ranges: dict[tuple[ShapePlan, ...], range] = {}
        self._has_racks = any(nodesets.nodes.rack)

    def stages(self, demand: Demand, by_type: bool, offered: tuple[int, ...] = ()) -> list[range]:
        """The demand's shapes at first, and after each time that it relaxes."""
        placement = self.policy.placement
        required = placement.topology == "required"
        rules = [(required, placement.locality == "any" or (self.policy.allocates and demand.resizable))]
        if placement.relax_after_s is not None:
            rules += [(False, rules[0][1]), (False, True)]
        flavors = self._among(demand, offered) if offered else self._flavors(demand, by_type)
        stages = [tuple(self._plan(demand, flavor, *rule) for flavor in flavors) for rule in rules]
        return [self._register(plans) for plans in dict.fromkeys(stages)]

    def loosest(self, demand: Demand) -> int:
        return self._register((self._plan(demand, (NONE, 0.0), required=False, loose=True),))[0]

    def add_spare(self) -> None:
        """A last shape, which the kernel fills in for each grant of an allocator."""
        group = GroupPlan(1, 0, 0, 0, self.nodesets.usable(Needs(), True))
        self.plans.append(ShapePlan((group,), NONE, False, True, False, False, ANY_DOMAIN, 1.0))

    def _usable(self, nodeset: int, mask: int) -> Flags:
        return self.nodesets.masks[nodeset] & self.masks.rows[mask]

    def largest(self, nodeset: int, mask: int) -> int:
        if (nodeset, mask) not in self._largest:
            self._largest[nodeset, mask] = int(
                self.nodesets.sizes[self._usable(nodeset, mask)].max(initial=0)
            )
        return self._largest[nodeset, mask] * GPU

    def _register(self, plans: tuple[ShapePlan, ...]) -> range:
        if plans not in self._ranges:
            self._ranges[plans] = range(len(self.plans), len(self.plans) + len(plans))
            self.plans += plans
        return self._ranges[plans]

    def _flavors(self, demand: Demand, by_type: bool) -> list[tuple[int, float]]:
        """The GPU types and memory sizes between which it must choose; (NONE, 0) where it need not."""
        workers = [group for group in demand.groups if group.gpus]
        by_memory = self.policy.shared_gpus.mode == "memory" and any(
            group.gpus < GPU and group.needs.gpu_memory_gb for group in workers
        )
        if not workers or not (by_type or by_memory):
            return [(NONE, 0.0)]
        masks = [self.nodesets.masks[self.nodesets.usable(group.needs, True)] for group in workers]
        usable = np.logical_and.reduce([*masks, self.masks.rows[self.masks.of(demand.restriction)]])
        types = np.where(by_type, self.nodesets.node_types[usable], NONE).tolist()
        memories = np.where(by_memory, self.nodesets.nodes.gpu_memory_gb[usable], 0.0).tolist()
        return list(dict.fromkeys(zip(types, memories, strict=True))) or [(NONE, 0.0)]

    def _of_type(self, gpu_type: int) -> Flags:
        return self._flavor_nodes.get(gpu_type, self.nodesets.node_types == gpu_type)

    def _among(self, demand: Demand, offered: tuple[int, ...]) -> list[tuple[int, float]]:
        """Those of its tenant's flavors that have a node for it. With none, the first holds it back."""
        workers = [group for group in demand.groups if group.gpus] or demand.groups
        masks = [self.nodesets.masks[self.nodesets.usable(g.needs, g.gpus > 0)] for g in workers]
        own = self.masks.rows[self.masks.of(demand.restriction)]
        suited = [each for each in offered if all((m & own & self._of_type(each)).any() for m in masks)]
        needs_several = all(any((m & self._of_type(each)).any() for each in offered) for m in masks)
        fallback = [NONE] if needs_several and len(masks) > 1 else offered[:1]
        return [(each, 0.0) for each in suited or fallback]

    def _narrowed(self, nodeset: int, gpu_type: int, gpu_memory: float) -> int:
        mask = self.nodesets.masks[nodeset]
        if gpu_type != NONE:
            mask = mask & self._of_type(gpu_type)
        if gpu_memory:
            mask = mask & (self.nodesets.nodes.gpu_memory_gb == gpu_memory)
        return nodeset if mask is self.nodesets.masks[nodeset] else self.nodesets.number(mask)

    def _nodes_for_cpus(self, total: GroupPlan, mask: int) -> int:
        if (key := (total.nodeset, mask)) not in self._roomiest:
            usable, nodes = self._usable(*key), self.nodesets.nodes
            self._roomiest[key] = [int(each[usable].max(initial=1)) for each in (nodes.cpus, nodes.memory)]
        cpus, memory = self._roomiest[key]
        return max(1, -(-total.cpus // cpus), -(-total.memory // memory))

    def _pods(self, total: GroupPlan, mask: int) -> list[GroupPlan]:
        """The largest pods of which the cluster could hold enough."""
        sizes = self.nodesets.sizes[self._usable(total.nodeset, mask)] * GPU
        enough = [int(s) for s in np.unique(sizes[sizes > 0]) if (sizes // s).sum() * s >= total.gpus]
        size = min(max(enough, default=total.gpus), total.gpus)
        return [
            _part_of(total, total.gpus // size, size),
            _part_of(total, total.gpus % size > 0, total.gpus % size),
        ]

    def _plan(self, demand: Demand, flavor: tuple[int, float], required: bool, loose: bool) -> ShapePlan:
        placement, pool = self.policy.placement, self.policy.of_pools(demand.pools)
        mask, window = self.masks.of(demand.restriction), self.masks.window(demand)
        groups, slowdown, has_gpus = [], 1.0, any(workers.gpus for workers in demand.groups)
        for workers in demand.groups:
            nodeset = self.nodesets.usable(workers.needs, workers.gpus > 0)
            nodeset = self._narrowed(nodeset, *flavor) if workers.gpus or not has_gpus else nodeset
            memory_share = workers.needs.gpu_memory_gb / flavor[1] if flavor[1] else 0.0
            part = slice_for(workers.gpus, memory_share, self.policy.shared_gpus)
            slowdown = max(slowdown, part.slowdown)
            divisible = demand.divisible and part.gpus > GPU
            amounts = (workers.number, part.gpus, workers.cpus, workers.memory)
            groups.append(GroupPlan(*amounts, nodeset, divisible, part.mig_slots, part.mig_starts))
        total, nodes = groups[0], demand.nodes
        if demand.divisible and not nodes and total.gpus == 0:
            nodes = self._nodes_for_cpus(total, mask)
        if demand.domain == "node":
            groups, nodes = [_on_one_node(groups)], 0
        loose = loose and not demand.domain
        loose = loose and any(group.gpus >= GPU and group.workers * group.gpus > GPU for group in groups)
        if loose:
            groups, nodes = [_pooled(group) for group in groups], 0
        elif nodes:
            groups = _split_evenly(total, nodes)
        if not placement.gangs:
            groups = [pod for group in groups for pod in self._as_pods(group, loose, mask)]
        groups = sorted(
            (group for group in groups if group.workers), key=lambda g: (-g.gpus, -g.cpus, -g.memory)
        )
        spans = sum(g.workers for g in groups) > 1 or groups[0].gpus > self.largest(groups[0].nodeset, mask)
        is_confined = demand.domain in DOMAINS
        seeks = (placement.topology != "ignored" or is_confined) and self._has_racks and (spans or loose)
        level = demand.domain if is_confined else placement.domain if required else None
        domain = DOMAINS[level] if seeks and level else ANY_DOMAIN
        exclusive = demand.exclusive or placement.exclusive or pool.exclusive
        claims = self._claims(demand, mask) if self.policy.judges_order and not self.policy.plans else EVERY
        own = (
            mask,
            window,
            LEAST_ALLOCATED if pool.least_allocated else NONE,
            demand.reservation is not None,
            claims,
            demand.domain is not None,
        )
        return ShapePlan(tuple(groups), flavor[0], nodes > 1, loose, exclusive, seeks, domain, slowdown, *own)

    def _claims(self, demand: Demand, mask: int) -> int:
        """Slurm's main loop closes the whole partition, unless the job names its nodes."""
        if demand.restriction.only or not demand.pools:
            return mask if demand.restriction.only else EVERY
        return self.masks.number(
            np.array([not demand.pools.isdisjoint(p) for p in self.nodesets.nodes.pools], bool)
        )

    def _as_pods(self, group: GroupPlan, loose: bool, mask: int) -> list[GroupPlan]:
        if not group.divisible:
            return [group]
        return [_part_of(group, group.gpus // GPU, GPU)] if loose else self._pods(group, mask)

    def nodeset_of(self, shapes: range) -> int:
        return self.nodesets.union({group.nodeset for shape in shapes for group in self.plans[shape].groups})

    def _countable(self, plan: ShapePlan, nodes_close: bool) -> bool:
        group, nodes = plan.groups[0], self.nodesets.nodes
        mask, largest = self.nodesets.masks[group.nodeset], self.nodesets.largest[group.nodeset]
        if len(plan.groups) > 1 or group.workers > 1 or group.gpus < GPU or plan.exclusive or not largest:
            return False
        if (group.cpus and nodes.cpus[mask].min() < PLENTY) or (
            group.memory and nodes.memory[mask].min() < PLENTY
        ):
            return False
        if plan.domain != ANY_DOMAIN or plan.mask != EVERY or plan.window:
            return False
        if plan.loose:
            return group.divisible and not nodes_close
        if group.gpus <= largest:
            return group.gpus <= TOP_LEVEL * GPU
        return (
            group.divisible and largest < TOP_LEVEL * GPU and self.nodesets.sizes[mask].min() * GPU == largest
        )

    def _nodes_needed(self, plan: ShapePlan) -> tuple[int, int]:
        gpus, largest = plan.groups[0].gpus // GPU, self.nodesets.largest[plan.groups[0].nodeset] // GPU
        return divmod(gpus, largest) if gpus > largest > 0 else (0, gpus)

    def _fewest_nodes(self, plan: ShapePlan) -> int:
        if plan.apart:
            return sum(group.workers for group in plan.groups)
        gpus = sum(group.workers * group.gpus for group in plan.groups)
        return max(1, -(-gpus // max(GPU, self.largest(plan.groups[0].nodeset, plan.mask))))

    def tables(self) -> tuple[Table[Shape], Table[Group]]:
        plans = self.plans
        groups = [group for plan in plans for group in plan.groups]
        ends = np.cumsum([0] + [len(plan.groups) for plan in plans])
        nodes_close = bool(self.policy.preemption.when) or any(plan.exclusive for plan in plans)
        totals = {
            amount: [sum(group.workers * getattr(group, amount) for group in plan.groups) for plan in plans]
            for amount in ("gpus", "cpus", "memory")
        }
        needs = np.array([self._nodes_needed(plan) for plan in plans], np.int64).reshape(-1, 2)
        shapes = table(
            Shape,
            len(plans),
            first_group=ends[:-1],
            last_group=ends[1:],
            workers=[sum(group.workers for group in plan.groups) for plan in plans],
            nodeset=[self.nodeset_of(range(i, i + 1)) for i in range(len(plans))],
            countable=[self._countable(plan, nodes_close) for plan in plans],
            empty_nodes=needs[:, 0],
            level=needs[:, 1],
            nodes=[self._fewest_nodes(plan) for plan in plans],
            **totals,
            **{name: [getattr(plan, name) for plan in plans] for name in ShapePlan._fields[1:]},
        )
        columns = {name: [getattr(group, name) for group in groups] for name in GroupPlan._fields}
        largest = [self.largest(group.nodeset, plan.mask) for plan in plans for group in plan.groups]
        return shapes, table(Group, len(groups), largest=largest, **columns)
