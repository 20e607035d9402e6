"""slurm.conf as a policy. Where the file is silent, Slurm's defaults hold."""

import re
from pathlib import Path

from whywait._files.file import configuration_text
from whywait._systems.common.translation import Translation
from whywait._systems.slurm.conf import FindInclude, beside
from whywait._systems.slurm.policy.keys import Conf
from whywait._systems.slurm.policy.priority import set_order
from whywait._systems.slurm.policy.scheduling import set_backfill, set_limits, set_placement, set_preemption
from whywait._systems.slurm.policy.stored import stored_text

_TELLING_KEY = re.compile(
    r"(?im)^[ \t]*(ClusterName|SlurmctldHost|ControlMachine|PartitionName|AccountingStorageEnforce"
    r"|(Scheduler|Select|Priority|Preempt)Type|SchedulerParameters|PriorityWeight\w+)[ \t]*="
)
_MANIFEST = re.compile(r"(?m)^[ \t-]*apiVersion:")  # which may quote a slurm.conf


def translate_path(path: Path, text: str | None) -> Translation | None:
    if text is None:
        path /= "slurm.conf"
        return translate(configuration_text(path), str(path), beside(path)) if path.is_file() else None
    is_conf = _TELLING_KEY.search(text) and not _MANIFEST.search(text)
    return translate(text, str(path), beside(path)) if is_conf else None


def translate(text: str, label: str, find_include: FindInclude = lambda _: None) -> Translation:
    conf = Conf(text, label, find_include)
    site = Translation("slurm", "slurm", "Slurm", stored_text(conf.parsed))
    for step in (set_order, set_limits, set_backfill, set_placement, set_preemption):
        step(conf, site)
    conf.omit_the_rest(site)
    return site
