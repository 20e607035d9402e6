"""A job's options that accounting keeps only in SubmitLine. The rest of that line may hold secrets."""

import re
from collections.abc import Iterator

import polars as pl

from whywait._systems.slurm.trace.tres import per_distinct

OPTIONS = (
    "constraint",
    "nodelist",
    "exclude",
    "exclusive",
    "dependency",
    "array",
    "licenses",
    "begin",
    "hold",
)
SHORT = dict(zip("CwxdaLbH", (name for name in OPTIONS if name != "exclusive"), strict=True))
# A long option may be cut short, as far as no other begins the same.
_LEAST = ("cons", "nodel", "exclud", "exclus", "dep", "ar", "li", "beg", "hol")
_SPELLED = {
    name[:n]: name for name, least in zip(OPTIONS, _LEAST, strict=True) for n in range(len(least), len(name))
}
_ANY = rf"\s(?:--(?:{'|'.join(_LEAST)})|-[{''.join(SHORT)}])"
# The options of sbatch, salloc and srun that do not take the next word as their value.
SHORT_FLAGS = "EHIKOQXZhklsuv"
FLAGS = frozenset(
    "bcast bell compress contiguous disable-status exact exclusive get-user-env hold ignore-pbs "  # noqa: SIM905
    "immediate interactive kill-on-bad-exit label multi-prog nice no-allocate no-bell no-kill no-requeue "
    "no-shell oom-kill-step overcommit overlap oversubscribe parsable preserve-env propagate pty quiet "
    "quit-on-interrupt reboot requeue resv-ports send-libs spread-job stepmgr unbuffered use-min-nodes "
    "verbose x11".split()
)


def read_options(lines: pl.Series) -> pl.DataFrame:
    """A column `--NAME` for each option. One that is given without a value is empty text."""

    def read(distinct: pl.Series) -> pl.DataFrame:
        rows = [dict(_options(line)) for line in distinct]
        return pl.DataFrame(rows, dict.fromkeys(OPTIONS, pl.String)).rename("--{}".format)

    return per_distinct(lines.set(~lines.str.contains(_ANY).fill_null(False), None), read)


def _options(line: str) -> Iterator[tuple[str, str]]:
    """They end at the script, whose own arguments may look like them. Slurm has dropped all quotes."""
    words = iter(line.split())
    is_batch = next(words, "").endswith("sbatch")  # whose --wait and -W take no value
    for word in words:
        if long := re.fullmatch(r"--([\w-]+)(=?)(.*)", word):
            name, value = _SPELLED.get(long[1], long[1]), long[3]
            is_whole = long[2] or name in FLAGS or (is_batch and name == "wait")
        elif short := re.fullmatch(r"-(\w)(.*)", word):
            name, value = SHORT.get(short[1], ""), short[2]
            is_whole = value or short[1] in SHORT_FLAGS or (is_batch and short[1] == "W")
        else:
            return
        if name == "wrap":
            return
        yield name, value if is_whole else next(words, "")
