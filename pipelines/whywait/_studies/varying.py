"""The axes of a what-if: each turns a workload and a policy into another pair."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._policies.settings import layered, parse_setting, validated
from whywait._studies.hardware import added_nodes, scaled_nodes
from whywait._studies.quotas import map_quotas, rows_of, scaled_quota, with_quota
from whywait_replay.compiled.records import NEVER, Ints
from whywait_replay.policy.parts import Quota
from whywait_replay.workload import Workload

Variant = tuple[Workload, Policy]

MOST_POINTS = 10_000
# Commas part the values, except inside a list or a table such as ["reclaim", "priority"].
_VALUE = re.compile(r"(?:\[[^]]*\]|\{[^}]*\}|[^,])+")
_BOUNDS = {"size": (0.01, 100), "load": (0.01, 100), "add_nodes": (-(10**6), 10**6), "quota": (0, 10**9)}


def number_in(text: str) -> float | None:
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return None


def parse_axes(texts: Iterable[str]) -> dict[str, list[str]]:
    axes: dict[str, list[str]] = {}
    for axis, values in map(_parse_axis, texts):
        if axes.setdefault(axis, values) is not values:
            raise WhywaitError(f"--vary {axis} is given twice. List its values once, with commas between.")
    return axes


def _parse_axis(text: str) -> tuple[str, list[str]]:
    """`AXIS=A,B,C`, where a value may be a range `FIRST:LAST:STEP`."""
    axis, _, listed = (part.strip() for part in text.partition("="))
    values = [
        each for value in _VALUE.findall(listed) if value.strip() for each in _expand(text, value.strip())
    ]
    if not axis or not values:
        raise WhywaitError(
            f"--vary {text}: write it as AXIS=VALUES, such as size=1,1.5,2 or load=0.5:1.5:0.1."
        )
    return axis, list(dict.fromkeys(values))


def _expand(text: str, value: str) -> list[str]:
    parts = [number_in(part) for part in value.split(":")]
    numbers = [part for part in parts if part is not None]
    if len(parts) == 1 or len(numbers) < len(parts):
        return [value]
    first, last, step = numbers if len(numbers) == 3 else (0, 0, 0)
    if step <= 0 or not 0 <= (last - first) / step < MOST_POINTS:
        raise WhywaitError(
            f"--vary {text}: write a range as FIRST:LAST:STEP, rising, with at most {MOST_POINTS:,} values."
        )
    return [f"{round(first + i * step, 9):.12g}" for i in range(int((last - first) / step + 1e-9) + 1)]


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
    )
    return map_quotas(faster, policy, redated)


def _number(axis: str, value: str) -> float:
    kind = axis.partition(".")[0]
    number, (least, most) = number_in(value), _BOUNDS[kind]
    if number is None or not least <= number <= most or (kind == "add_nodes" and number % 1):
        whole = "whole " * (kind == "add_nodes")
        raise WhywaitError(f"--vary {axis}={value}: give a {whole}number from {least:,} to {most:,}.")
    return number


def _with_settings(policy: Policy, values: Mapping[str, str]) -> Policy:
    settings = policy.model_dump()
    for axis, value in values.items():
        if "." not in axis:
            raise WhywaitError(
                f"--vary {axis}: an axis is size, load, add_nodes, add_nodes.POOL_OR_TYPE, quota.TENANT, "
                "or a policy's key such as blocking.mode."
            )
        settings = layered(settings, parse_setting(f"{axis}={value}"))
    return validated(policy.name, settings, f"--vary {described(values)}") if values else policy


def _require_tenant(workload: Workload, policy: Policy, tenant: str) -> None:
    tenants = sorted({owner.tenant for owner in workload.owners})
    if tenant not in tenants and not rows_of(workload, policy, tenant):
        raise WhywaitError(
            f"--vary quota.{tenant}: the trace has no such tenant. It has: {', '.join(tenants[:20])}"
            + (" and more." if len(tenants) > 20 else ".")
        )


def varied(workload: Workload, policy: Policy, values: Mapping[str, str]) -> Variant:
    """Settings apply first, then size, so that stated quotas and added nodes are exactly as stated."""
    ours = {
        axis: _number(axis, value)
        for axis, value in values.items()
        if axis in ("size", "load") or axis.partition(".")[0] in ("add_nodes", "quota")
    }
    policy = _with_settings(policy, {axis: value for axis, value in values.items() if axis not in ours})
    for axis, step in (("size", resized), ("load", loaded)):
        if ours.get(axis, 1) != 1:
            workload, policy = step(workload, policy, ours[axis])
    for axis, number in ours.items():
        kind, _, label = axis.partition(".")
        if kind == "add_nodes":
            workload = added_nodes(workload, int(number), label)
        elif kind == "quota":
            _require_tenant(workload, policy, label)
            policy = with_quota(workload, policy, label, number)
    return workload, policy


def described(values: Mapping[str, str]) -> str:
    return ", ".join(f"{axis}={value}" for axis, value in values.items())
