"""Manifests of Kueue, Volcano or KAI as a policy."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from whywait._errors import WhywaitError
from whywait._files.file import SourceFile
from whywait._files.source import Source
from whywait._systems.common.translation import Translation
from whywait._systems.kubernetes.api.documents import load_documents
from whywait._systems.kubernetes.policy import kai, kueue, volcano
from whywait._systems.kubernetes.policy.manifests import Manifests

CYCLE_S = 2  # Each of the three looks again after a second, and times are cut to whole seconds.
_MANIFEST = re.compile(r"""(?m)(^[ \t-]*|[{,]\s*)["']?apiVersion["']?\s*:|^["']?(actions|tiers)["']?\s*:""")


def translate_path(path: Path, text: str | None) -> Translation | None:
    """All of a folder's manifests go together."""
    texts, others = {str(path): text or ""}, {}
    if text is None:
        with Source(path) as source:
            texts = {file.label: file.text() for file in source if _could_be_manifest(file)}
            others = {file.label: file.name for file in source}
    found = [label for label in texts if _MANIFEST.search(texts[label])]
    if not found:
        return None
    documents = ((label, each) for label in found for each in load_documents(texts[label], label))
    if not (site := _translate(Manifests(documents), str(path))):
        raise WhywaitError(
            f"{path} holds no queues or configuration of Kueue, Volcano or KAI. "
            "Export them with `kubectl get clusterqueues -o yaml` or `kubectl get queues -o yaml`."
        )
    for label in sorted(texts.keys() - found):
        site.omit(f"The file {others[label]}, which is no manifest")
    return site


def translate_dumps(
    source: Source, settings: Iterable[tuple[str, Any]], waits_for_pods: bool | None
) -> Translation | None:
    """`settings` are objects from the dumps. Volcano's configuration is none, and may lie beside them."""
    bare = [
        file for file in source if not file.used and _could_be_manifest(file) and _MANIFEST.search(file.head)
    ]
    for file in bare:
        file.is_whole = True  # It is typed, and may lack a last line break.
    documents = [(file.label, each) for file in bare for each in load_documents(file.text(), file.label)]
    return _translate(Manifests([*settings, *documents], waits_for_pods), str(source.path))


def translate_stored(text: str) -> Translation:
    site = _translate(Manifests(("stored", each) for each in load_documents(text, "stored")), "stored")
    assert site
    return site


def _could_be_manifest(file: SourceFile) -> bool:
    """By its name too, so that one in another encoding is reported. A README may quote manifests."""
    name = file.name.lower()
    if not file.head.strip() or name.endswith(".md"):
        return False
    return name.endswith((".yaml", ".yml", ".json", ".conf")) or _MANIFEST.search(file.head) is not None


def _translate(manifests: Manifests, source: str) -> Translation | None:
    if not (systems := manifests.systems):
        return None
    if systems == ["Kueue", "Volcano"]:
        site = kueue.translate(manifests, Translation("kubernetes", "kueue-volcano", "Kueue over Volcano"))
        volcano.place_for_kueue(manifests, site)
    elif len(systems) == 1:
        module = {"Kueue": kueue, "Volcano": volcano, "KAI": kai}[systems[0]]
        site = module.translate(manifests, Translation("kubernetes", systems[0].lower(), systems[0]))
    else:
        raise WhywaitError(
            f"{source} configures {' and '.join(systems)}. Give one scheduler's files at a time."
        )
    site.set("blocking", cycle_s=CYCLE_S)
    manifests.omit_the_rest(site)
    site.configuration = manifests.text()
    return site
