"""The JSON of a Prometheus range query, saved to a file."""

from collections.abc import Iterator, Sequence

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.file import SourceFile
from whywait._files.source import Source
from whywait._services.monitoring.readers import dcgm
from whywait._services.monitoring.readers.importing import Importer
from whywait_analytics.words import duration

REMEDY = "Save the reply of /api/v1/query_range again, as it comes."
ASK_FOR = "Save a range query for DCGM_FI_DEV_GPU_UTIL itself, over the trace's time."


def recognises(file: SourceFile) -> bool:
    head = file.head.lstrip()
    return (
        file.name.lower().endswith(".json")
        or (head[:1] in "{[" and '"metric"' in head)
        or '"resultType"' in head
    )


def readings(file: SourceFile, _: Source, importer: Importer) -> Iterator[pl.DataFrame]:
    importer.require_calendar()
    importer.if_empty = ASK_FOR
    series = _utilisation_series(dcgm.whole_result(_parse(file), file.label, importer), importer)
    frame = dcgm.points(series, _scales(series, file), file.label, importer)
    if len(frame):
        yield _with_intervals(frame, file, importer)


def _parse(file: SourceFile) -> dcgm.Reply:
    if file.path().stat().st_size > dcgm.LARGEST_REPLY_BYTES:
        raise WhywaitError(
            f"{file.label} is over {dcgm.LARGEST_REPLY_BYTES // 10**6} MB. "
            "Save shorter ranges as several files in a folder, or name the server."
        )
    text = file.text()
    if file.head.lstrip().startswith("["):  # `promtool query range -o json` prints the result alone.
        text = f'{{"data": {{"result": {text}}}}}'
    return dcgm.parse_reply(text, file.label, REMEDY)


def _utilisation_series(result: Sequence[dcgm.Series], importer: Importer) -> list[dcgm.Series]:
    """Those of the most preferred gauge that each GPU has, so that two gauges never mix."""
    ranked: dict[tuple[str | None, ...], list[tuple[int, dcgm.Series]]] = {}
    for series in result:
        gauge = series.metric.get("__name__") or None
        if gauge and gauge not in dcgm.GAUGES:
            importer.counts["Series left out, as they are not of GPU utilisation"] += 1
        elif gauge and dcgm.whole_gpus_only(gauge) and series.metric.get(dcgm.SLICE_LABEL):
            importer.counts["Series of MIG slices left out, as only GR_ENGINE_ACTIVE measures those"] += 1
        else:
            gpu = tuple(map(series.metric.get, (*dcgm.HOST_LABELS, "gpu", "UUID", dcgm.SLICE_LABEL)))
            ranked.setdefault(gpu, []).append(([*dcgm.GAUGES, None].index(gauge), series))
    return [series for own in ranked.values() for rank, series in own if rank == min(rank for rank, _ in own)]


def _scales(series: Sequence[dcgm.Series], file: SourceFile) -> list[int]:
    """A function in the query drops the gauge's name. Values above 1 can then only be percentages."""
    nameless = (value for each in series if not each.metric.get("__name__") for _, value in each.values or ())
    if 0 < max((value for value in nameless if value <= 100), default=0) <= 1:
        raise WhywaitError(
            f"{file.label} does not name its gauge, and its values could be percentages or fractions. "
            f"{ASK_FOR}"
        )
    return [dcgm.GAUGES.get(each.metric.get("__name__", ""), 100) for each in series]


def _with_intervals(frame: pl.DataFrame, file: SourceFile, importer: Importer) -> pl.DataFrame:
    """A value stands for one step from its time. A longer gap than that is unknown."""
    frame = frame.with_columns(from_s=pl.col("at").round().cast(pl.Int64)).sort("series", "from_s")
    frame = frame.with_columns(gap=pl.col("from_s").shift(-1).over("series") - pl.col("from_s"))
    step = frame.select(pl.col("gap").filter(pl.col("gap") > 0).mode().min()).item()
    if step is None:
        raise WhywaitError(f"{file.label} has one value for each series, so its step is unknown. {ASK_FOR}")
    importer.remarks.append(f"Each value stands for the {duration(step)} from its time.")
    # Raw samples come a little early or late.
    length = pl.when(pl.col("gap").is_between(1, 1.5 * step)).then("gap").otherwise(step)
    return frame.with_columns(until_s=pl.col("from_s") + length)
