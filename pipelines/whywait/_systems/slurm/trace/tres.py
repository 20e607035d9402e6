"""Slurm's lists of resources: TRES (`cpu=8,gres/gpu=2,mem=64G`) and GRES (`gpu:a100:2(S:0-1)`)."""

import re
from collections.abc import Callable

import polars as pl

from whywait._files.limits import LARGEST_AMOUNT
from whywait._files.numbers import Fail, refuse

_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40, "P": 2**50}
_AMOUNT = r"\d{1,15}(?:\.\d+)?[KMGTP]?"
_TRES = rf"^[^=,]+={_AMOUNT}(?:,[^=,]+={_AMOUNT})*,?$"
_UNREAD = r"(?:^|,)\s*(?:energy|billing|fs/\w+)=[^,]*"  # these may overflow, or be negative
_LICENCE = r"license/[^=,]+=[^,]+"
_TYPED = r"(?i)gres/gpu:[^=,]+=[^,]+"
_GPU_PLUGIN_ID = "7696487"  # some versions print this in place of the name


def read_tres(values: pl.Series, fail: Fail) -> pl.DataFrame:
    """For each list: gpus, gpu_type, shards, mps, cpus, memory_gb, nodes, licences and billing, or null.

    Here and below, GPU types are in lower case: Slurm's database keeps them so, whatever the nodes say.
    """

    def read(distinct: pl.Series) -> pl.DataFrame:
        text = distinct.str.replace_all(_UNREAD, "").str.replace_all(" ", "").str.strip_prefix(",")
        bad = distinct.filter(~text.str.contains(_TRES) & (text != ""))
        problem = "is not a list of resources. Write it like cpu=8,gres/gpu=2,mem=64G."
        refuse(values, values.is_in(bad.implode()), fail, problem)
        billing = distinct.str.extract(r"(?:^|,)\s*billing=(\d{1,15})(?:,|$)").cast(pl.Float64)
        return _amounts(text.to_frame("tres")).with_columns(billing=billing)

    sizes = per_distinct(values, read)
    return sizes.with_columns(node_counts(sizes["nodes"], values, fail))


def _amounts(lists: pl.DataFrame) -> pl.DataFrame:
    def listed(key: str) -> pl.Expr:
        return pl.col("tres").str.extract(rf"(?i)(?:^|,){key}=([^,]+)")

    typed = pl.col("tres").str.extract_all(_TYPED)
    counts = typed.list.eval(amount(pl.element().str.extract("=(.*)")))
    types = typed.list.eval(pl.element().str.extract(":(.*)=").str.to_lowercase()).list.sort().list.join("|")
    return lists.select(
        # The untyped count already includes the typed ones.
        gpus=pl.coalesce(amount(listed("gres/gpu")), pl.when(typed.list.len() > 0).then(counts.list.sum())),
        gpu_type=types.replace("", None),
        shards=amount(listed("gres/shard(?::[^=,]+)?")),
        mps=amount(listed("gres/mps(?::[^=,]+)?")),
        cpus=amount(listed("cpu")),
        memory_gb=memory_gb(listed("mem")),
        nodes=amount(listed("node")),
        licences=pl.col("tres").str.extract_all(_LICENCE).list.join("|").replace("", None),
    )


def typed_gpus(tres: str) -> dict[str, float]:
    """The typed entries of a list that `read_tres` has accepted."""
    entries = re.findall(r"(?i:gres/gpu):([^=,]+)=([\d.]+)([KMGTP]?)", tres)
    return {gpu_type.lower(): float(number) * _UNITS[unit] for gpu_type, number, unit in entries}


def amount(text: pl.Expr, bare_unit: str = "") -> pl.Expr:
    """A number with an optional binary suffix."""
    units = _UNITS | {"": _UNITS[bare_unit]}
    unit = text.str.extract("([KMGTP]?)$").replace_strict(units, default=None, return_dtype=pl.Float64)
    return text.str.extract(r"^([0-9]{1,15}(?:\.[0-9]+)?)[KMGTP]?$").cast(pl.Float64) * unit


def node_counts(amounts: pl.Series, written: pl.Series, fail: Fail) -> pl.Series:
    """As integers, which a count with a suffix such as P can overflow."""
    refuse(written, amounts > LARGEST_AMOUNT, fail, f"counts over {LARGEST_AMOUNT:,} nodes. Correct it.")
    return amounts.cast(pl.Int64)


def memory_gb(text: pl.Expr) -> pl.Expr:
    return amount(text, bare_unit="M") / _UNITS["G"]


def read_gres(gres: str) -> tuple[dict[str, int], list[str]]:
    """The count of each resource by name, and the types of the GPUs."""
    counts: dict[str, int] = {}
    types = set()
    for entry in re.sub(r"\(.*?\)", "", gres).lower().split(","):
        name, *rest = (
            part for part in re.sub("^gres[:/]", "", entry.strip()).split(":") if part != "no_consume"
        )
        name = "gpu" if name == _GPU_PLUGIN_ID else name
        count = re.fullmatch(r"(\d{1,9})([KMGTP]?)", rest[-1].upper()) if rest else None
        counts[name] = counts.get(name, 0) + (int(count[1]) * _UNITS[count[2]] if count else 1)
        if name == "gpu":
            types |= set(rest[:-1] if count else rest)
    return counts, sorted(types)


def per_distinct(values: pl.Series, read: Callable[[pl.Series], pl.DataFrame]) -> pl.DataFrame:
    """Read each distinct value once: a million jobs have only thousands."""
    distinct = values.drop_nulls().unique(maintain_order=True)
    known = read(distinct).with_columns(distinct.alias("value"))
    return values.to_frame("value").join(known, on="value", how="left", maintain_order="left").drop("value")
