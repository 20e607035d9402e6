"""All that whywait knows of each scheduler and trace format. Nothing outside a system's folder names it.

The exception is `table`, whywait's own format, in which --nodes and --quotas are given for any system.
Readers of measured GPU use, which is no part of a trace, are in `_services/monitoring/readers`.
Importing this package stays cheap, for the command line: a system loads when it is first asked for.
"""

from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from whywait._systems.common.system import System

# Each module has a `SYSTEM`. They are asked in this order, the choosiest first: `table` takes any table.
SYSTEMS = {
    "philly": "public.philly",
    "helios": "public.helios",
    "pai": "public.pai",
    "acme": "public.acme",
    "openb": "public.openb",
    "swf": "swf",
    "slurm": "slurm",
    "kubernetes": "kubernetes",
    "htcondor": "htcondor",
    "grid-engine": "grid_engine",
    "pbs": "pbs",
    "lsf": "lsf",
    "table": "table",
}


def system_of(name: str) -> "System":
    """Of a trace's `format`. The demo is a table that is made in memory."""
    return import_module(f"{__name__}.{SYSTEMS.get(name, 'table')}").SYSTEM


def systems() -> Iterator[tuple[str, "System"]]:
    return ((name, system_of(name)) for name in SYSTEMS)
