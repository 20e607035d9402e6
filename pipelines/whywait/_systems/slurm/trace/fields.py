"""Splitting rows into fields. Slurm quotes nothing, so a field may hold the separator."""

import re
from collections.abc import Collection, Sequence

import polars as pl

# Stands for the separator in patterns, so that one of any length is a single character.
MARK = "\x1f"

FREE_TEXT = frozenset(
    "jobname comment admincomment systemcomment constraints container extra workdir submitline "  # noqa: SIM905
    "stdin stdout stderr wckey descr".split()
)

JOB_ID = r"[0-9]+(?:_(?:[0-9]+|\[[0-9,:%.-]*\]?))?(?:\+[0-9]+)?(?:\.[A-Za-z0-9_+]+)?"
STATE = (
    "(?:COMPLETED|COMPLETING|FAILED|TIMEOUT|OUT_OF_MEMORY|NODE_FAIL|BOOT_FAIL|DEADLINE|PREEMPTED|REQUEUED"
    "|LAUNCH_FAILED|RESIZING|REVOKED|SUSPENDED|RUNNING|PENDING|CANCELLED(?: by -?[0-9]+)?"
    "|REQUEUE_FED|REQUEUE_HOLD|SPECIAL_EXIT|RESV_DEL_HOLD|CONFIGURING|STAGE_OUT|STOPPED|SIGNALING)"
)
_TIME = "(?:[0-9][0-9TZ:/.+ -]{8}[0-9TZ:/.+ -]*|Unknown|None)"
_COUNT = "[0-9.]+[KM]?"
_SPAN = "(?:[0-9:.-]*|UNLIMITED|INVALID|Partition_[Ll]imit)"
_PAIR = "[A-Za-z0-9_/:.@-]+=[0-9.]+[KMGTP]?"
# `node` comes last in a list, which parts two neighbouring lists when the separator is a comma.
_TRES = f"(?:(?:{_PAIR},)*?node=[0-9]+K?|{_PAIR}(?:,{_PAIR})*|)"
_COMMAND = f"[^{MARK} ]*(?:sbatch|salloc|srun).*"
_WORDS = "[A-Za-z0-9_.:()*-]*(?:,[A-Za-z0-9_.:()*-]+)*?"

# What a column can hold. These anchor the fields of a row that has separators to spare.
_SHAPES = {
    **dict.fromkeys(("jobid", "jobidraw"), JOB_ID),
    **dict.fromkeys(("submit", "eligible", "start", "end", "timestart", "timeend"), _TIME),
    **dict.fromkeys(("nnodes", "ncpus", "alloccpus", "reqcpus", "allocnodes"), _COUNT),
    **dict.fromkeys(("elapsed", "elapsedraw", "timelimit", "timelimitraw", "suspended"), _SPAN),
    **dict.fromkeys(("reqtres", "alloctres", "grptres", "maxtrespu", "maxtrespa"), _TRES),
    **dict.fromkeys(("partition", "gres", "reqgres", "allocgres"), _WORDS),
    **dict.fromkeys(("priority", "uid", "gid"), "[0-9]*"),
    "cluster": "[A-Za-z0-9_.-]+",
    "flags": "(?:[A-Z][A-Za-z]*(?:,[A-Z][A-Za-z]*)*)?",
    "state": "[A-Za-z_+*~#!%$@^-]*",
    "nodelist": r"(?:None assigned|[\[\]A-Za-z0-9_.-]*(?:,[\[\]A-Za-z0-9_.-]+)*?)",
}


class Splitter:
    """Gives the wanted columns of rows with `line` and `text`, and leaves out rows that do not fit."""

    def __init__(
        self, columns: Sequence[str], separator: str, wanted: Collection[str], free: Collection[str]
    ):
        self._columns, self._separator = columns, separator
        self._wanted = {name: columns.index(name) for name in dict.fromkeys(columns) if name in wanted}
        self._free = [index for index, name in enumerate(columns) if name in free]
        before_free = range(self._free[0] if self._free else len(columns))
        self._opening = re.compile("".join(f" *{self._shape(i)} *(?:{MARK}|$)" for i in before_free[:3]))
        self.opens_with_id = any(columns[i] in ("jobid", "jobidraw") for i in before_free[:3])
        self.free_at_edge = bool({0, len(columns) - 1} & set(self._free))

    def split(self, rows: pl.DataFrame) -> pl.DataFrame:
        spare = pl.col("text").str.count_matches(self._separator, literal=True).cast(pl.Int64)
        rows = rows.with_columns(spare=spare + 1 - len(self._columns))
        exact, crowded = self._by_position(rows.filter(spare=0)), rows.filter(pl.col("spare") > 0)
        if crowded.is_empty():
            return exact
        in_free_text_only = len(self._free) == 1 and self._separator not in ", "
        rest = self._around_free_text(crowded) if in_free_text_only else self._by_pattern(crowded)
        return pl.concat([exact, rest]).sort("line")

    def opens_row(self, text: str) -> bool:
        return bool(self._opening.match(text.replace(self._separator, MARK)))

    def is_long_enough(self, separators: int) -> bool:
        return separators >= len(self._columns) - 1

    def _by_position(self, rows: pl.DataFrame) -> pl.DataFrame:
        parts = rows.select("line", pl.col("text").str.split(self._separator))
        return parts.select("line", **{name: pl.col("text").list.get(i) for name, i in self._wanted.items()})

    def _around_free_text(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The one free-text column takes the spare fields; those after it count from the end."""
        parts, free = pl.col("text"), self._free[0]
        fields = {
            name: parts.list.slice(free, pl.col("spare") + 1).list.join(self._separator)
            if index == free
            else parts.list.get(index if index < free else index - len(self._columns))
            for name, index in self._wanted.items()
        }
        split = rows.with_columns(parts.str.split(self._separator)).select("line", **fields)
        anchors = [name for name in ("jobid", "jobidraw", "submit", "timestart") if name in fields]
        return split.filter(True, *(pl.col(name).str.contains("^ *[0-9]") for name in anchors))

    def _by_pattern(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Keep a row only if it reads the same whichever free-text column takes the spare fields."""
        text = rows["text"].str.replace_all(self._separator, MARK, literal=True)
        early = text.str.extract_groups(self._pattern(".*")).struct.unnest()
        firm = [name for name, index in self._wanted.items() if index not in self._free]
        sure = early[firm[0]].is_not_null()
        if self._free:
            late = text.str.extract_groups(self._pattern(".*?")).struct.unnest()
            sure &= (early.select(firm) == late.select(firm)).select(pl.all_horizontal(pl.all())).to_series()
        if "submitline" in self._columns:  # It starts with a command, which parts it from a name before it.
            parted = text.str.extract_groups(self._pattern(".*?", _COMMAND)).struct.unnest()
            early = pl.DataFrame(parted[name].fill_null(early[name]) for name in early.columns)
        fields = early.select(pl.all().str.replace_all(MARK, self._separator, literal=True))
        return rows.select("line").hstack(fields).filter(sure)

    def _pattern(self, free_text: str, submit_line: str = "") -> str:
        shapes = [
            free_text if i in self._free else f" *{self._shape(i)} *" for i in range(len(self._columns))
        ]
        if submit_line:
            shapes[self._columns.index("submitline")] = submit_line
        for name, index in self._wanted.items():
            shapes[index] = f"(?P<{name}>{shapes[index]})"
        return f"(?s)^{MARK.join(shapes)}$"

    def _shape(self, index: int) -> str:
        shape = _SHAPES.get(self._columns[index], f"[^{MARK}]*")
        if self._columns[index] == "state" and {"jobid", "jobidraw"} & set(self._columns):
            shape = f"{STATE}?"
        if self._separator == " ":
            return shape.replace(" by ", f"{MARK}by{MARK}").replace("None assigned", f"None{MARK}assigned")
        return shape.replace(",", MARK) if self._separator == "," else shape
