"""Slurm: its exports as a `trace`, its slurm.conf as a `policy`, and the `changes` that a site can make."""

from whywait._systems.common.system import System
from whywait._systems.slurm.changes import menu
from whywait._systems.slurm.collector import script
from whywait._systems.slurm.exports import export_kind, lost_jobs
from whywait._systems.slurm.limit_names import limit_name
from whywait._systems.slurm.policy import translate_path
from whywait._systems.slurm.policy.stored import changed_keys, hide_names
from whywait._systems.slurm.trace.reader import read, recognises

EXPORTS = "slurm.conf and the output of sacct, sinfo, scontrol and sacctmgr"
SYSTEM = System(
    recognises,
    read,
    translate_path,
    menu,
    hide_names,
    export_kind,
    EXPORTS,
    lost_jobs,
    script,
    limit_name=limit_name,
    checks_limits=True,
    changed_keys=changed_keys,
    presets=("slurm",),
)
