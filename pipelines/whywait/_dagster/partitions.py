"""Traces and policies as partitions, and keeping the UI's lists of them up to date."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

import dagster as dg

from whywait._services.policies import policy_names
from whywait._services.sources import trace_names
from whywait._store.layout import Workspace

TRACES = dg.DynamicPartitionsDefinition(name="trace")
POLICIES = dg.DynamicPartitionsDefinition(name="policy")
RUNS = dg.MultiPartitionsDefinition({"trace": TRACES, "policy": POLICIES})


def to_key(name: str) -> str:
    """Escape the characters that Dagster reads as separators and ranges."""
    return re.sub(r"[%|,\[\]]|\.(?=\.\.)", lambda found: f"%{ord(found[0]):02X}", name)


def to_name(key: str) -> str:
    return unquote(key)


def run_key(trace: str, policy: str) -> dg.MultiPartitionKey:
    return dg.MultiPartitionKey({"trace": to_key(trace), "policy": to_key(policy)})


def policies_by_trace(keys: Iterable[str]) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for key in keys:
        names = RUNS.get_partition_key_from_str(key).keys_by_dimension
        grouped.setdefault(to_name(names["trace"]), []).append(to_name(names["policy"]))
    return grouped


def offer(instance: dg.DagsterInstance, workspace: Workspace, policies: Iterable[str] = ()) -> None:
    """Register everything that can be picked in this workspace, and these policies too."""
    with workspace.locked():
        for dimension, keys in _offered(workspace, policies).items():
            instance.add_dynamic_partitions(dimension, keys)


def _offered(workspace: Workspace, policies: Iterable[str] = ()) -> dict[str, list[str]]:
    names = {"trace": trace_names(workspace), "policy": [*policy_names(workspace), *policies]}
    return {dimension: list(dict.fromkeys(map(to_key, listed))) for dimension, listed in names.items()}


@dg.sensor(
    description="Offers newly ingested traces, and new files in the policies folder, as partitions.",
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def find_traces_and_policies(
    context: dg.SensorEvaluationContext, workspace: dg.ResourceParam[Workspace]
) -> dg.SensorResult:
    requests = [
        dg.AddDynamicPartitionsRequest(dimension, new)
        for dimension, keys in _offered(workspace).items()
        if (new := [key for key in keys if not context.instance.has_dynamic_partition(dimension, key)])
    ]
    return dg.SensorResult(
        dynamic_partitions_requests=requests, skip_reason=None if requests else "Nothing new."
    )
