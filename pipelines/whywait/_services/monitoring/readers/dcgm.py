"""The DCGM exporter's series in a reply from Prometheus, as readings."""

import re
from collections.abc import Sequence
from typing import Annotated

import polars as pl
from pydantic import BaseModel, Field, ValidationError

from whywait._errors import WhywaitError
from whywait._services.monitoring.readers.importing import Importer
from whywait_analytics.words import clip

LARGEST_REPLY_BYTES = 200_000_000
LATEST_S = 10**11

# Each gauge's value for a GPU that is fully busy, in order of preference. The names changed in exporter 4.9.
GAUGES = {
    "DCGM_FI_DEV_GPU_UTIL": 100,
    "DCGM_FI_DEV_GPU_UTIL_RATIO": 1,
    "DCGM_FI_PROF_GR_ENGINE_ACTIVE": 1,
    "DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO": 1,
}
HOST_LABELS = ("Hostname", "hostname", "node", "kubernetes_node", "nodename", "instance")
SLICE_LABEL = "GPU_I_ID"

Labels = dict[str, str]


class Series(BaseModel):
    metric: Labels
    values: list[tuple[Annotated[float, Field(ge=0, lt=LATEST_S)], float]] | None = None


class Data(BaseModel):
    result: list[Series]


class Reply(BaseModel):
    status: str = "success"
    error: str = ""
    warnings: list[str] = []
    infos: list[str] = []
    is_partial: bool = Field(False, alias="isPartial")  # how VictoriaMetrics says it
    data: Data | None = None


def whole_gpus_only(gauge: str) -> bool:
    """On a MIG slice, such a gauge is absent or a constant 0."""
    return "_DEV_" in gauge


def parse_reply(text: str | bytes, place: str, remedy: str) -> Reply:
    try:
        return Reply.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
    where = "".join(
        f", item {part + 1}" if isinstance(part, int) else f", {clip(part)}" for part in first["loc"]
    )
    problem = "it is nested too deeply" if "recursion limit" in first["msg"] else first["msg"]
    raise WhywaitError(
        f"{place}{where}: not the whole result of a Prometheus range query ({problem}). {remedy}"
    )


def whole_result(reply: Reply, place: str, importer: Importer) -> list[Series]:
    if reply.status != "success" or reply.data is None:
        reason = clip(reply.error, 300) or "it gives no reason"
        raise WhywaitError(f"{place} holds no result, as the query failed: {reason}. Run it again.")
    if reply.warnings or reply.is_partial:
        reason = clip("; ".join(reply.warnings), 300) or "it says so"
        raise WhywaitError(
            f"{place} is partial ({reason}). Nothing was stored. Ask again when the server is well."
        )
    if any(series.values is None for series in reply.data.result):
        raise WhywaitError(f"{place} is of one instant. Ask /api/v1/query_range for the trace's time.")
    importer.remarks += [f"The server remarked: {clip(info, 300)}" for info in reply.infos]
    return reply.data.result


def points(series: Sequence[Series], scales: Sequence[int], place: str, importer: Importer) -> pl.DataFrame:
    """A row for each value: a reading, but with a time `at` in place of its interval."""
    described = [_describe(each.metric, place, importer) for each in series]
    columns = {"node": pl.String, "device": pl.String, "gpus": pl.Float64, "label": pl.String}
    values = [value for each in series for value in each.values or ()]
    number = pl.DataFrame({"n": [len(each.values or ()) for each in series]}, {"n": pl.Int64}).select(
        pl.int_range(pl.len()).repeat_by("n").explode().drop_nulls().alias("series")
    )["series"]
    return pl.DataFrame(described, columns, orient="row")[number].with_columns(
        number,
        at=pl.Series([value[0] for value in values], dtype=pl.Float64),
        utilisation=pl.Series([value[1] for value in values], dtype=pl.Float64)
        / pl.Series(scales, dtype=pl.Float64)[number],
    )


def _describe(labels: Labels, place: str, importer: Importer) -> tuple[str, str, float, str | None]:
    hosts = [labels[name] for name in HOST_LABELS if labels.get(name)]
    device = labels.get("gpu") or labels.get("UUID") or labels.get("uuid")
    if not hosts or not device:
        raise WhywaitError(
            f"{place} has a series that does not say which {'GPU' if hosts else 'host'} it is of: "
            f"{clip(labels, 200)}. Keep the exporter's labels `Hostname` (or `hostname`) and `gpu`."
        )
    if labels.get(SLICE_LABEL):
        device += f"/{labels[SLICE_LABEL]}"
    return next(filter(importer.node_of, hosts), hosts[0]), device, _size(labels), _workload(labels)


def _size(labels: Labels) -> float:
    """A MIG profile begins with its compute slices. An A30 has four of them, and the others seven."""
    if not labels.get(SLICE_LABEL):
        return 1
    slices = re.search(r"([1-7])g\.", labels.get("GPU_I_PROFILE", ""))
    return (int(slices[1]) if slices else 1) / (
        4 if re.search(r"\bA30\b", labels.get("modelName", "")) else 7
    )


def _workload(labels: Labels) -> str | None:
    """Where the scrape renames the exporter's labels, `pod` is the exporter itself, which is no job."""
    pod = labels.get("exported_pod") or labels.get("pod")
    namespace = labels.get("exported_namespace") or labels.get("namespace")
    return labels.get("hpc_job") or (f"{namespace}/{pod}" if pod and namespace else None)
