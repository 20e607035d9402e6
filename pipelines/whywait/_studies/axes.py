"""The axes of a what-if: each turns a workload and a policy into another pair."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._policies.changes import Variant
from whywait._policies.settings import layered, parse_setting, validated
from whywait._studies import requests
from whywait._studies.grid import described, number_in
from whywait._studies.hardware import added_nodes, opened_nodes, scaled_nodes
from whywait._studies.limits import Limit, with_limit
from whywait._studies.quotas import latest_rows, map_quotas, rows_of, scaled_quota, with_quota
from whywait_replay.compiled.records import NEVER, Ints
from whywait_replay.policy.parts import Quota
from whywait_replay.workload import Reservation, Workload

_SECONDS, _NODES = (1, 10**10), (-(10**6), 10**6)
# The axes that are no settings of a policy, with the least and most that each takes.
_BOUNDS: dict[str, tuple[float, float]] = {
    "size": (0.01, 100),
    "load": (0.01, 100),
    "add_nodes": _NODES,
    "pool_nodes": (0, _NODES[1]),
    "quota": (0, 10**9),
    "limit": (0, 10**10),
    "max_time": _SECONDS,
    "default_time": _SECONDS,
    "preempts": (0, 1),
    "time_limits": (1, 10**6),
    "cpus_per_gpu": (0, 10**6),
}
_WHOLE = ("add_nodes", "pool_nodes", "max_time", "default_time", "preempts")
_UNLABELLED = ("size", "load", "time_limits", "cpus_per_gpu")


def resized(workload: Workload, policy: Policy, factor: float) -> Variant:
    """Nodes and quotas together."""
    return map_quotas(scaled_nodes(workload, factor), policy, lambda row: scaled_quota(row, factor))


def loaded(workload: Workload, policy: Policy, factor: float) -> Variant:
    """The same jobs arrive `factor` times as fast. Dated nodes and quotas keep their place among them."""
    first = int(workload.jobs.eligible.min())

    def sooner(times: Ints) -> Ints:
        dated = np.abs(times) < NEVER
        return np.where(dated, first + (np.where(dated, times - first, 0) / factor).astype(np.int64), times)

    def redated(row: Quota) -> Quota:
        dates = {name: time for name in ("from_s", "until_s") if (time := getattr(row, name)) is not None}
        return row.model_copy(update={name: int(sooner(np.array(time))) for name, time in dates.items()})

    jobs, service = workload.jobs, workload.service
    faster = replace(
        workload,
        jobs=jobs._replace(eligible=sooner(jobs.eligible)),
        service=service._replace(start=sooner(service.start), end=sooner(service.end)),
        links=workload.links._replace(leaves=sooner(workload.links.leaves)),
        reservations=tuple(
            Reservation(each.name, *sooner(np.array(each[1:4])).tolist(), each.nodes)  # type: ignore[call-arg]
            for each in workload.reservations
        ),
    )
    return map_quotas(faster, policy, redated)


def _number(axis: str, value: str) -> float:
    kind = axis.partition(".")[0]
    number, (least, most) = number_in(value), _BOUNDS[kind]
    if number is None or not least <= number <= most or (kind in _WHOLE and number % 1):
        whole = "whole " * (kind in _WHOLE)
        raise WhywaitError(f"--vary {axis}={value}: give a {whole}number from {least:,} to {most:,}.")
    return number


def is_setting(axis: str) -> bool:
    kind, _, label = axis.partition(".")
    return kind not in _BOUNDS or (kind in _UNLABELLED and bool(label))


def configured(policy: Policy, values: Mapping[str, str]) -> Policy:
    """With those of the values that are settings. It may read a user's files, so no worker calls it."""
    values = {axis: value for axis, value in values.items() if is_setting(axis)}
    if not values:
        return policy
    settings = policy.model_dump()
    for axis, value in values.items():
        if "." not in axis:
            raise WhywaitError(
                f"--vary {axis}: an axis is a policy's key, such as blocking.mode, or one of "
                f"{', '.join(_BOUNDS)}. `whywait sweep --help` describes them."
            )
        settings = layered(settings, parse_setting(f"{axis}={value}"))
    return validated(policy.name, settings, f"--vary {described(values)}")


def amounts_in(values: Mapping[str, str]) -> dict[str, float]:
    """The values that are not settings."""
    return {axis: _number(axis, value) for axis, value in values.items() if not is_setting(axis)}


def _with_quota(workload: Workload, policy: Policy, label: str, gpus: float) -> Policy:
    """`label` is `TENANT` or `TENANT:FLAVOR`."""
    tenants = sorted({owner.tenant for owner in workload.owners})
    if label in tenants or rows_of(workload, policy, label):
        return with_quota(workload, policy, label, gpus)
    tenant, _, flavor = label.rpartition(":")
    if flavor and any(row.flavor == flavor for row in latest_rows(workload, policy, tenant)):
        return with_quota(workload, policy, tenant, gpus, flavor)
    raise WhywaitError(
        f"--vary quota.{label}: the trace has no such tenant{', or it no such flavor' * bool(tenant)}. "
        f"It has: {', '.join(tenants[:20])}" + (" and more." if len(tenants) > 20 else ".")
    )


def varied(workload: Workload, policy: Policy, amounts: Mapping[str, float]) -> Variant:
    """Size applies first, so that stated quotas and added nodes are exactly as stated."""
    for axis, step in (("size", resized), ("load", loaded)):
        if amounts.get(axis, 1) != 1:
            workload, policy = step(workload, policy, amounts[axis])
    for axis, number in amounts.items():
        kind, _, label = axis.partition(".")
        match kind:
            case "add_nodes":
                workload = added_nodes(workload, int(number), label)
            case "pool_nodes":
                workload = opened_nodes(workload, int(number), label)
            case "quota":
                policy = _with_quota(workload, policy, label, number)
            case "limit":
                policy = with_limit(workload, policy, Limit.parse(workload, label), number)
            case "max_time":
                workload = requests.with_max_time(workload, label, int(number))
            case "default_time":
                workload = requests.with_default_time(workload, policy, label, int(number))
            case "preempts":
                workload = requests.with_preempting(workload, label, bool(number))
            case "time_limits":
                workload = requests.accurate_limits(workload, number)
            case "cpus_per_gpu":
                workload = requests.fewer_cpus(workload, number)
    return workload, policy
