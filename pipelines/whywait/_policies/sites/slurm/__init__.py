"""slurm.conf as a policy. Where the file is silent, Slurm's defaults hold."""

from pathlib import Path

from whywait._policies.sites.slurm.keys import Conf
from whywait._policies.sites.slurm.priority import set_order
from whywait._policies.sites.slurm.scheduling import set_backfill, set_limits, set_placement, set_preemption
from whywait._policies.sites.translation import Translation


def translate(path: Path) -> Translation:
    conf, site = Conf(path), Translation("slurm", "Slurm")
    for step in (set_order, set_limits, set_backfill, set_placement, set_preemption):
        step(conf, site)
    conf.omit_the_rest(site)
    return site
