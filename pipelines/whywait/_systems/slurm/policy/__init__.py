"""slurm.conf as a policy. Where the file is silent, Slurm's defaults hold."""

import re
from pathlib import Path

from whywait._files.file import configuration_text
from whywait._systems.common.translation import Translation
from whywait._systems.slurm.conf import TELLING_KEY, SlurmConf, beside, parse_conf
from whywait._systems.slurm.policy.keys import Conf
from whywait._systems.slurm.policy.priority import set_order
from whywait._systems.slurm.policy.scheduling import set_backfill, set_limits, set_placement, set_preemption
from whywait._systems.slurm.policy.stored import stored_text

_MANIFEST = re.compile(r"(?m)^[ \t-]*apiVersion:")  # which may quote a slurm.conf


def translate_path(path: Path, text: str | None) -> Translation | None:
    if text is None and (path / "slurm.conf").is_file():
        path /= "slurm.conf"
        text = configuration_text(path)
    elif text is None or not TELLING_KEY.search(text) or _MANIFEST.search(text):
        return None
    return translate(parse_conf(text, str(path), beside(path)), str(path))


def translate(parsed: SlurmConf, label: str) -> Translation:
    conf, site = Conf(parsed, label), Translation("slurm", "slurm", "Slurm", stored_text(parsed))
    for step in (set_order, set_limits, set_backfill, set_placement, set_preemption):
        step(conf, site)
    conf.omit_the_rest(site)
    return site
