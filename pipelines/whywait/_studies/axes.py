"""The axes of a what-if: each turns a workload and a policy into another pair."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._policies.settings import layered, parse_setting, validated
from whywait._studies.grid import described, number_in
from whywait._studies.hardware import added_nodes, scaled_nodes
from whywait._studies.quotas import map_quotas, rows_of, scaled_quota, with_quota
from whywait_replay.compiled.records import NEVER, Ints
from whywait_replay.policy.parts import Quota
from whywait_replay.workload import Reservation, Workload

Variant = tuple[Workload, Policy]

_BOUNDS = {"size": (0.01, 100), "load": (0.01, 100), "add_nodes": (-(10**6), 10**6), "quota": (0, 10**9)}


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
    if number is None or not least <= number <= most or (kind == "add_nodes" and number % 1):
        whole = "whole " * (kind == "add_nodes")
        raise WhywaitError(f"--vary {axis}={value}: give a {whole}number from {least:,} to {most:,}.")
    return number


def is_setting(axis: str) -> bool:
    return axis not in ("size", "load") and axis.partition(".")[0] not in ("add_nodes", "quota")


def configured(policy: Policy, values: Mapping[str, str]) -> Policy:
    """With those of the values that are settings. It may read a user's files, so no worker calls it."""
    values = {axis: value for axis, value in values.items() if is_setting(axis)}
    if not values:
        return policy
    settings = policy.model_dump()
    for axis, value in values.items():
        if "." not in axis:
            raise WhywaitError(
                f"--vary {axis}: an axis is size, load, add_nodes, add_nodes.POOL_OR_TYPE, quota.TENANT, "
                "or a policy's key such as blocking.mode."
            )
        settings = layered(settings, parse_setting(f"{axis}={value}"))
    return validated(policy.name, settings, f"--vary {described(values)}")


def amounts_in(values: Mapping[str, str]) -> dict[str, float]:
    """The values that are not settings."""
    return {axis: _number(axis, value) for axis, value in values.items() if not is_setting(axis)}


def _require_tenant(workload: Workload, policy: Policy, tenant: str) -> None:
    tenants = sorted({owner.tenant for owner in workload.owners})
    if tenant not in tenants and not rows_of(workload, policy, tenant):
        raise WhywaitError(
            f"--vary quota.{tenant}: the trace has no such tenant. It has: {', '.join(tenants[:20])}"
            + (" and more." if len(tenants) > 20 else ".")
        )


def varied(workload: Workload, policy: Policy, amounts: Mapping[str, float]) -> Variant:
    """Size applies first, so that stated quotas and added nodes are exactly as stated."""
    for axis, step in (("size", resized), ("load", loaded)):
        if amounts.get(axis, 1) != 1:
            workload, policy = step(workload, policy, amounts[axis])
    for axis, number in amounts.items():
        kind, _, label = axis.partition(".")
        if kind == "add_nodes":
            workload = added_nodes(workload, int(number), label)
        elif kind == "quota":
            _require_tenant(workload, policy, label)
            policy = with_quota(workload, policy, label, number)
    return workload, policy
