"""slurm.conf as a policy. Where the file is silent, Slurm's defaults hold."""

import re
from contextlib import suppress
from pathlib import Path

from whywait._files.file import ESCAPED, configuration_text
from whywait._systems.common.translation import Translation
from whywait._systems.slurm.conf import TELLING_KEY, SlurmConf, beside, only_includes, parse_conf
from whywait._systems.slurm.policy.keys import Conf
from whywait._systems.slurm.policy.preemption import set_preemption
from whywait._systems.slurm.policy.priority import set_order
from whywait._systems.slurm.policy.scheduling import (
    set_backfill,
    set_default_partition,
    set_limits,
    set_placement,
)
from whywait._systems.slurm.policy.shown import is_config, is_nodes, is_partitions, parse_shown
from whywait._systems.slurm.policy.stored import stored_text

_MANIFEST = re.compile(r"(?m)^[ \t-]*apiVersion:")  # which may quote a slurm.conf


def translate_path(path: Path, text: str | None) -> Translation | None:
    if text is None and (path / "slurm.conf").is_file():
        path /= "slurm.conf"
        text = configuration_text(path)
    if text is None or is_config(text) or is_partitions(text):
        return _translate_shown(path, text)
    if not (TELLING_KEY.search(text) or only_includes(path.name, text)) or _MANIFEST.search(text):
        return None
    return translate(parse_conf(text, str(path), beside(path)), str(path))


def _translate_shown(path: Path, text: str | None) -> Translation | None:
    """Of each listing that the file lacks, the folder's last by name is taken."""
    files = sorted((path if text is None else path.parent).glob("*"), reverse=True)
    heads = {file: _head(file) for file in files if file.is_file()} if path.is_dir() or path.is_file() else {}
    texts = [text] if text else []
    for fits, key in ((is_config, "ClusterName"), (is_partitions, "PartitionName"), (is_nodes, "NodeName")):
        found = next((file for file, head in heads.items() if fits(head)), None)
        if found and not any(re.search(rf"(?m)^{key} *=", each) for each in texts):
            texts.append(found.read_text("utf-8-sig", ESCAPED))
    if not any(is_config(each) or is_partitions(each) for each in texts):
        return None
    parsed = parse_shown("\n".join(texts), str(path))
    site = translate(parsed, str(path))
    if not parsed.partitions:
        site.omit("The partitions' settings: put the output of `scontrol -a show partition` beside this file")
    return site


def _head(file: Path) -> str:
    with suppress(OSError), file.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.read(2000)
    return ""


def translate(parsed: SlurmConf, label: str) -> Translation:
    conf, site = Conf(parsed, label), Translation("slurm", "slurm", "Slurm", stored_text(parsed))
    for step in (set_order, set_limits, set_backfill, set_placement, set_preemption, set_default_partition):
        step(conf, site)
    conf.omit_the_rest(site)
    return site
