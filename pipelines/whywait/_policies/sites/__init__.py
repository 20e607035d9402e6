"""A site's own scheduler configuration as a policy: settings on top of the matching preset.

Recognising a file is cheap. The parsers, which are the readers' own, load only when one is needed.
"""

import re
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._policies.sites.translation import Translation
from whywait._readers.file import SourceFile
from whywait._readers.source import Source

_SLURM = re.compile(
    r"(?im)^[ \t]*(ClusterName|SlurmctldHost|ControlMachine|PartitionName|AccountingStorageEnforce"
    r"|(Scheduler|Select|Priority|Preempt)Type|SchedulerParameters|PriorityWeight\w+)[ \t]*="
)
_MANIFEST = re.compile(r"""(?m)(^[ \t-]*|[{,]\s*)["']?apiVersion["']?\s*:|^["']?(actions|tiers)["']?\s*:""")


def translate_file(path: Path, text: str) -> Translation | None:
    """None if the text is no scheduler's configuration."""
    if _MANIFEST.search(text):
        from whywait._policies.sites import kubernetes

        return kubernetes.translate({str(path): text}, path)
    if _SLURM.search(text):
        from whywait._policies.sites import slurm

        return slurm.translate(path)
    return None


def translate_folder(folder: Path) -> Translation:
    """A folder's slurm.conf, or else all of its manifests together."""
    from whywait._policies.sites import kubernetes, slurm

    if (folder / "slurm.conf").is_file():
        return slurm.translate(folder / "slurm.conf")
    with Source(folder) as source:
        texts = {file.label: file.text() for file in source if _could_be_manifest(file)}
        names = {file.label: file.name for file in source}
    manifests = {label: text for label, text in texts.items() if _MANIFEST.search(text)}
    if not manifests:
        raise WhywaitError(
            f"{folder} holds no slurm.conf, and no manifests of Kueue, Volcano or KAI. Name a policy file."
        )
    site = kubernetes.translate(manifests, folder)
    for label in sorted(texts.keys() - manifests.keys()):
        site.omit(f"The file {names[label]}, which is no manifest")
    return site


def _could_be_manifest(file: SourceFile) -> bool:
    """By its name too, so that one in another encoding is reported. A README may quote manifests."""
    name = file.name.lower()
    if not file.head.strip() or name.endswith(".md"):
        return False
    return name.endswith((".yaml", ".yml", ".json", ".conf")) or _MANIFEST.search(file.head) is not None
