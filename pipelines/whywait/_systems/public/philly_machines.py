"""The sizes of Philly's machines. The published list gives the large ones 2 GPUs, and the small ones 8."""

import re
from collections.abc import Iterator

import polars as pl

from whywait._files.delimited import find_layout
from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._files.sheet import Sheet, has_columns
from whywait._files.source import Source
from whywait._systems.common.draft import Draft

LIST_COLUMNS, UTILISATION_COLUMNS = ("machineId", "number of GPUs"), ("machineId", "gpu0_util")
BATCH_CHARACTERS = 16_000_000
LISTED, USED, MEASURED, USUAL, GPUS = map(pl.col, ("listed", "used", "measured", "usual", "gpus"))


def read_machines(source: Source, devices: pl.DataFrame, options: ReadOptions, draft: Draft) -> pl.DataFrame:
    """`devices` has a `node` and a `device` for each GPU that an attempt held."""
    number = pl.col("device").str.extract(r"([0-9]{1,4})$").cast(pl.Int64).fill_null(0)
    used = devices.group_by("node").agg(used=number.max() + 1).sort("node")
    listing = source.find("cluster_machine_list", lambda file: has_columns(file, LIST_COLUMNS))
    if listing is None:
        draft.assume(
            "nodes",
            "There is no machine list. Nodes are those in the log, sized by their highest GPU number.",
        )
        return used.rename({"used": "gpus"})
    nodes = _listed(Sheet.read(listing, LIST_COLUMNS, options))
    nodes = nodes.join(used, on="node", how="full", coalesce=True, maintain_order="left_right")
    utilisation = source.find("cluster_gpu_util", lambda file: has_columns(file, UTILISATION_COLUMNS))
    nodes = nodes.with_columns(measured=pl.lit(None, pl.Int64))
    if utilisation is not None:
        nodes = nodes.update(_measured(utilisation), on="node")
    nodes = _with_usual_sizes(nodes).with_columns(
        gpus=pl.max_horizontal(USED, pl.coalesce(MEASURED, USUAL, LISTED), 0)
    )
    _note_sizes(nodes, draft)
    return nodes


def _listed(sheet: Sheet) -> pl.DataFrame:
    sheet.require(*LIST_COLUMNS)
    return pl.DataFrame(
        {
            "node": sheet.distinct(sheet.text("machineId")),
            "listed": sheet.whole("number of GPUs"),
            "gpu_memory_gb": sheet.text("single GPU mem").str.extract(r"^([0-9]+)").cast(pl.Float64),
        }
    )


def _with_usual_sizes(nodes: pl.DataFrame) -> pl.DataFrame:
    """Where the machines listed at one size are mostly larger, the list has its sizes mixed up.

    Each listed size then stands for the size that most of its machines show. A machine's highest GPU number
    in the log is only a lower bound, so it is rounded up to a size that the list has.
    """
    sizes = nodes["listed"].drop_nulls().unique().sort()
    rounded = sizes.extend_constant(None, 1).gather(sizes.search_sorted(nodes["used"]))
    nodes = nodes.with_columns(usual=pl.coalesce(MEASURED, pl.when(USED.is_not_null()).then(rounded), USED))
    nodes = nodes.with_columns(USUAL.drop_nulls().mode().max().over(LISTED))
    return nodes.with_columns(usual=pl.when((USUAL > LISTED).any() & LISTED.is_not_null()).then(USUAL))


def _measured(file: SourceFile) -> pl.DataFrame:
    """How many GPUs each machine usually reports on. Not the most: the repeated hour's rows are doubled."""
    counts = pl.concat(_row_widths(file)).group_by("node", "measured").agg(pl.col("len").sum())
    return counts.sort("len", "measured").unique("node", keep="last").drop("len")


def _row_widths(file: SourceFile) -> Iterator[pl.DataFrame]:
    """A row is a time, a machine and its readings, which are NA or absent for a GPU that is not there."""
    separator = find_layout(file, UTILISATION_COLUMNS).separator
    mark, text = re.escape(separator), pl.col("text").str.strip_chars_end(f'{separator}NA "\n')
    row = {
        "node": text.str.extract(rf'^[^{mark}]*{mark}[ "]*([^{mark}"]*)'),
        "measured": text.str.count_matches(separator, literal=True).cast(pl.Int64) - 1,
    }
    file.check_lines()
    with file.path().open(encoding="utf-8-sig") as stream:
        while lines := stream.readlines(BATCH_CHARACTERS):
            rows = pl.LazyFrame({"text": lines}).select(**row).filter(MEASURED > 0)
            yield rows.group_by("node", "measured").len().collect()


def _note_sizes(nodes: pl.DataFrame, draft: Draft) -> None:
    if changed := len(nodes.filter(LISTED.fill_null(0) != GPUS)):
        draft.assume(
            "nodes",
            f"The trace contradicts its machine list. {changed:,} machines are resized, which takes the "
            f"cluster from {nodes['listed'].sum():,} to {nodes['gpus'].sum():,} GPUs.",
        )
        text = (
            "Machines without readings in cluster_gpu_util, whose size is estimated from the GPU numbers "
            "that the log shows on them and on machines listed alike"
        )
        draft.assume_for(nodes["measured"].null_count(), "nodes", text)
    if len(idle := nodes.filter(USED.is_null())):
        text = f"Machines that no job used, whose {idle['gpus'].sum():,} GPUs count as free throughout"
        draft.assume_for(len(idle), "nodes", text)
