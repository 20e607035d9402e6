"""The machines, from their slots' ads, and the negotiator's settings, from `condor_config_val -dump`."""

import re
from collections.abc import Sequence
from typing import Any

import polars as pl

from whywait._files.file import SourceFile
from whywait._model.trace import QUOTAS
from whywait._systems.common.batch.files import Damage
from whywait._systems.common.batch.limits import AS_TODAY
from whywait._systems.common.batch.values import amount, number_of
from whywait._systems.common.draft import Draft
from whywait._systems.common.translation import Translation
from whywait._systems.htcondor.ads import ads, is_json, machine_of

ATTRIBUTES = (
    "Name", "SlotType", "TotalSlotGPUs", "TotalSlotCpus", "TotalSlotMemory", "BackfillSlot",
    "GPUs_DeviceName", "CUDADeviceName", "GPUs_GlobalMemoryMb", "CUDAGlobalMemoryMb",
)  # fmt: skip
Settings = dict[str, str]


def machines(files: Sequence[SourceFile], draft: Draft) -> list[dict[str, Any]]:
    """Dynamic slots are cut from a partitionable one, and backfill slots lend out what others hold."""
    batches = []
    for file in files:
        damage = Damage(file, "an HTCondor slot", draft, "record" if is_json(file) else "line")
        needed = {"Name": pl.col("name"), "TotalSlotCpus": amount(pl.col("totalslotcpus"))}
        batches += [damage.sound(rows, needed).select(_NAMES) for rows in ads(file, _NAMES)]
        damage.report()
    if not batches:
        return []
    slots = pl.concat(batches).unique("name", keep="last", maintain_order=True)
    slots = slots.filter(
        pl.col("slottype").ne_missing("Dynamic"), pl.col("backfillslot").str.to_lowercase().ne_missing("true")
    )
    memory = amount(pl.coalesce("gpus_globalmemorymb", "cudaglobalmemorymb"))
    return (
        slots.group_by(node=machine_of(pl.col("name")), maintain_order=True)
        .agg(
            gpus=amount(pl.col("totalslotgpus")).sum(),
            cpus=amount(pl.col("totalslotcpus")).sum(),
            memory_gb=(amount(pl.col("totalslotmemory")).sum() / 1024).replace(0, None),
            gpu_type=pl.coalesce("gpus_devicename", "cudadevicename").drop_nulls().first(),
            gpu_memory_gb=memory.min() / 1024,
        )
        .to_dicts()
    )


_NAMES = [name.lower() for name in ATTRIBUTES]


def settings(files: Sequence[SourceFile]) -> Settings:
    pairs = (
        pair for file in files for pair in re.findall(r"(?m)^[ \t]*([\w.-]+)[ \t]*=[ \t]*(.*)", file.text())
    )
    return {name.lower(): value.strip().lower() for name, value in pairs}


def _weight(given: Settings) -> str | None:
    """What quotas and usage count, as a column of quotas."""
    if given.get("negotiator_use_slot_weights") == "false":
        return "jobs"
    weight = given.get("slot_weight", "cpus").removeprefix("my.")
    return weight if weight in ("cpus", "gpus") else None


def group_quotas(given: Settings, nodes: Sequence[dict[str, Any]], draft: Draft) -> pl.DataFrame:
    """A dynamic quota is a share of its parent's. A group that accepts surplus has no limit of its own."""
    groups, unit, rows = sorted(set(re.findall(r"[\w.-]+", given.get("group_names", "")))), _weight(given), []
    quotas: dict[str, float | None] = {
        "": sum(node[unit] for node in nodes) if nodes and unit in ("cpus", "gpus") else None
    }
    for group in groups:
        parent = group.rpartition(".")[0]
        static, share = (number_of(given.get(f"group_quota_{kind}{group}")) for kind in ("", "dynamic_"))
        siblings = (name for name in groups if name.rpartition(".")[0] == parent)
        shares = sum(number_of(given.get(f"group_quota_dynamic_{name}")) or 0 for name in siblings)
        whole = quotas.get(parent)
        quotas[group] = quota = (
            static if static is not None or share is None or whole is None else whole * share / max(1, shares)
        )
        lends = any(
            given.get(f"{key}_{group}", given.get(key)) == "true"
            for key in ("group_accept_surplus", "group_autoregroup")
        )
        row: dict[str, Any] = {"tenant": group, "parent": parent if parent in groups else None}
        if lends:
            draft.assume_for(1, "quotas", "Groups that may pass their quota, and so are given no limit")
        elif unit is None or quota is None:
            draft.assume_for(
                1, "quotas", "Groups whose quota is left out, as it is no plain number of GPUs or CPUs"
            )
        else:
            row[unit] = int(quota) if unit == "jobs" else quota
            draft.assume("quotas", AS_TODAY)
        rows.append(row)
    return pl.DataFrame(rows, QUOTAS)


def site(given: Settings) -> Translation:
    found = Translation("htcondor", "htcondor", "HTCondor")
    interval = int(number_of(given.get("negotiator_interval")) or 60)
    found.set("blocking", round_s=interval, cycle_s=interval)
    if "negotiator_interval" in given:
        found.models.append(f"A {interval} s negotiation cycle")
    if half_life := number_of(given.get("priority_halflife")):
        found.set("order", half_life_s=int(half_life))
        found.models.append(f"User priority with a half-life of {half_life:,.0f} s")
    if "slot_weight" in given and _weight(given) == "cpus":
        found.set("order.billing", gpus=0, cpus=1)
        found.models.append("Usage counted in CPUs")
    elif _weight(given) is None:
        found.omit("SLOT_WEIGHT, which is an expression: usage is counted in GPUs")
    return found
