"""Exporting from a live Slurm, by one shell script that whywait either runs or prints."""

import re
import textwrap
from importlib.resources import files

from whywait._systems.slurm.policy.keys import KEYS
from whywait._systems.slurm.trace.options import FLAGS, OPTIONS, SHORT, SHORT_FLAGS

_ALSO_KEPT = (
    *("clustername", "accountingstorageenforce", "accountingstoragetres", "grestypes"),
    *("privatedata", "slurm_conf", "slurm_version"),
)


def script(days: int) -> str:
    """Its filters keep what the readers read, so their lists come from the readers."""
    values = {
        "DAYS": str(days),
        "OPTIONS": " ".join(OPTIONS),
        "SHORT_OPTIONS": " ".join(f"{letter}={name}" for letter, name in SHORT.items()),
        "FLAGS": " ".join(sorted(FLAGS)),
        "SHORT_FLAGS": SHORT_FLAGS,
        "KEYS": textwrap.fill(" ".join([*KEYS["scheduling"], *_ALSO_KEPT]), 100, subsequent_indent="  "),
    }
    template = (files(__package__) / "collect.sh").read_text("utf-8")
    return re.sub("@([A-Z_]+)@", lambda name: values[name[1]], template)
