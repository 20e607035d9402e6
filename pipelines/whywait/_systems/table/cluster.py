"""The tables of nodes and of quotas."""

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.limits import MOST_GPUS
from whywait._files.sheet import Sheet
from whywait._files.times import Clock
from whywait._systems.common.finishing.quotas import LIMIT, check_parents
from whywait._systems.table.columns import alternatives, require

FOREVER = 2**62


def read_nodes(sheet: Sheet, clock: Clock) -> pl.DataFrame:
    require(sheet, "nodes", "node", "gpus")
    if not sheet.height:
        raise WhywaitError(
            f"{sheet.label} lists no nodes. Add them, or leave the file out to have them estimated."
        )
    nodes = pl.DataFrame(
        [
            sheet.filled(sheet.text("node")),
            sheet.filled(sheet.whole("gpus", MOST_GPUS)),
            alternatives(sheet.text("pool")),
            *(sheet.text(name) for name in ("rack", "gpu_type")),
            *(sheet.amount(name) for name in ("gpu_memory_gb", "cpus", "memory_gb")),
            sheet.time("from_time", clock).alias("from_s"),
            sheet.time("until_time", clock).alias("until_s"),
        ]
    )
    sheet.refuse(
        "until_time", nodes["until_s"] <= nodes["from_s"], "is not after from_time. Correct one of them."
    )
    begins, ends = pl.col("from_s").fill_null(-FOREVER), pl.col("until_s").fill_null(FOREVER)
    overlaps = nodes.select((begins < ends.shift(1)).over("node", order_by=begins)).to_series()
    problem = (
        "is listed twice for the same time. Remove a row, or separate them with from_time and until_time."
    )
    sheet.refuse("node", overlaps, problem)
    return nodes


def read_quotas(sheet: Sheet, clock: Clock) -> pl.DataFrame:
    holder = next((name for name in ("tenant", "user", "qos") if name in sheet), "tenant")
    require(sheet, "quotas", holder, "gpus")
    quotas = pl.DataFrame(
        [
            *(sheet.text(name) for name in (*LIMIT, "parent")),
            *(sheet.amount(name) for name in ("gpus", "ceiling", "lendable", "weight", "cpus", "memory_gb")),
            sheet.time("from_time", clock).alias("from_s"),
        ]
    )
    nobody, repeats = quotas.select(
        nobody=pl.all_horizontal(pl.col("tenant", "user", "qos").is_null()),
        repeats=~pl.struct(*LIMIT, "from_s").is_first_distinct(),
    )
    sheet.refuse_empty(holder, nobody)
    sheet.refuse(holder, repeats, "has this limit twice. Remove a row, or date them with from_time.")
    sheet.refuse(
        "ceiling", quotas["ceiling"] < quotas["gpus"], "is below gpus. It counts the quota too: raise it."
    )
    sheet.refuse(
        "lendable", quotas["lendable"] > quotas["gpus"], "is above gpus. It is a part of the quota: lower it."
    )
    sheet.refuse(
        "parent",
        quotas["parent"].is_not_null() & quotas["tenant"].is_null(),
        "is nobody's parent. Name the tenant.",
    )
    check_parents(quotas, sheet.label)
    return quotas
