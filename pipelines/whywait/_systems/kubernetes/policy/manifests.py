"""Finding the objects that configure a scheduler, among whatever else the files hold."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from whywait._errors import WhywaitError
from whywait._files.trees import check_tree
from whywait._systems.common.translation import Translation
from whywait._systems.kubernetes.api.documents import items_of, kind_of, load_documents
from whywait._systems.kubernetes.policy.fields import Fields

VOLCANO_CONF = "Volcano's scheduler configuration"  # it has no kind of its own

_SYSTEMS = {
    "kueue.x-k8s.io": "Kueue",
    "config.kueue.x-k8s.io": "Kueue",
    "scheduling.volcano.sh": "Volcano",
    "scheduling.run.ai": "KAI",
    "kai.scheduler": "KAI",
}
_QUEUES = ("ClusterQueue", "Cohort", "LocalQueue", "Queue")
_READ = (*_QUEUES, "ResourceFlavor", "Configuration", "SchedulingShard")
_SPELLINGS = {kind.lower(): kind for kind in (*_READ, "ConfigMap")}
_JOBS = ("Workload", "PodGroup", "BindRequest", "WorkloadPriorityClass")  # The trace has what they say.
# Kinds of other API groups that bear on scheduling.
_GENERAL = ("PriorityClass", "ResourceQuota", "LimitRange", "KubeSchedulerConfiguration", "HyperNode")
_EMBEDDED = re.compile(r"(?m)^[ \t]*(actions|tiers)\s*:|config\.kueue\.x-k8s\.io/")


@dataclass
class Manifest:
    system: str | None
    kind: str
    name: str
    fields: Fields
    is_read: bool = False

    @property
    def label(self) -> str:
        return f"{self.kind} {self.name}".strip()

    @property
    def spec(self) -> Fields:
        return self.fields.part("spec")


class Manifests:
    def __init__(self, documents: Iterable[tuple[str, Any]], waits_for_pods: bool | None = None) -> None:
        """Each document comes with its file's label. Workloads may show whether Kueue waits for Pods."""
        self.waits_for_pods = waits_for_pods
        self.kueue_version: tuple[int, ...] | None = None
        self._found: dict[tuple[str | None, str, str], Manifest] = {}
        for file, document in documents:
            self.kueue_version = self.kueue_version or _kueue_version(document, file)
            for manifest in _manifests([document], file):
                first = self._found.setdefault((manifest.system, manifest.kind, manifest.name), manifest)
                if _content(first) != _content(manifest):
                    raise WhywaitError(
                        f"{manifest.fields.place} differs from {first.fields.place}. Keep one of the two."
                    )

    @property
    def systems(self) -> list[str]:
        read = (*_READ, VOLCANO_CONF)
        return sorted({each.system for each in self._found.values() if each.system and each.kind in read})

    def of(self, system: str, *kinds: str) -> list[Manifest]:
        """By name, so that the order of files and documents plays no part."""
        found = [each for each in self._found.values() if each.system == system and each.kind in kinds]
        for each in found:
            each.is_read = True
        return sorted(found, key=lambda each: each.name)

    def text(self) -> str:
        """Those that were read, with only their names and what the policy needs. The rest may be secret."""
        read = sorted((each for each in self._found.values() if each.is_read), key=lambda each: each.label)
        return yaml.safe_dump_all(each.fields.kept() | _identity(each) for each in read)

    def omit_the_rest(self, site: Translation) -> None:
        for each in sorted(self._found.values(), key=lambda each: each.label):
            if not each.is_read:
                site.omit(f"Objects of kind {each.kind}", *filter(None, [each.name]))
                continue
            each.fields.ignore("apiVersion", "kind", "metadata", "status")
            for setting in each.fields.rest():
                site.omit(setting.removeprefix("spec."), each.label)


def check_parents(queues: list[Manifest], parents: Mapping[str, str | None], site: Translation) -> None:
    if queues:
        check_tree(((name, parent) for name, parent in parents.items() if parent), queues[0].fields.place)
    for queue in queues:
        top = queue.name
        while parent := parents.get(top):
            top = parent
        if top not in parents:
            site.omit(f"The parent queue {top}, which is not in the files", queue.label)


def _kueue_version(document: Any, file: str) -> tuple[int, ...] | None:
    """Kueue's chart puts it on each of its objects."""
    for item in items_of(document, file)[0]:
        labels = Fields(item, file).part("metadata").part("labels").values
        found = re.match(r"v?(\d{1,4})\.(\d{1,4})", str(labels.get("app.kubernetes.io/version")))
        if found and labels.get("app.kubernetes.io/name") == "kueue":
            return int(found[1]), int(found[2])
    return None


def _content(manifest: Manifest) -> dict[str, Any]:
    return {key: value for key, value in manifest.fields.values.items() if key not in ("metadata", "status")}


def _identity(manifest: Manifest) -> dict[str, Any]:
    values = manifest.fields.values
    names = manifest.fields.part("metadata").values
    metadata = {key: names[key] for key in ("name", "namespace") if key in names}
    identity = {"apiVersion": values.get("apiVersion"), "kind": values.get("kind"), "metadata": metadata}
    return {key: value for key, value in identity.items() if value}


def _manifests(documents: Iterable[Any], file: str, embedded: bool = False) -> Iterator[Manifest]:
    for document in documents:
        if isinstance(document, dict) and "kind" not in document and document.keys() & {"actions", "tiers"}:
            yield Manifest("Volcano", VOLCANO_CONF, "", Fields(document, file))
            continue
        for item in items_of(document, file)[0]:
            group, kind = kind_of(item, file, _SPELLINGS)
            if kind == "ConfigMap" and not embedded:
                for key, value in Fields(item, f"{file} (ConfigMap)").part("data").values.items():
                    if isinstance(value, str) and _EMBEDDED.search(value):
                        place = f"{file}, data.{key}"
                        yield from _manifests(load_documents(value, place), place, embedded=True)
            elif (group in _SYSTEMS and kind not in _JOBS) or kind in _GENERAL or kind in _READ:
                yield _named(item, _SYSTEMS.get(group), kind, file)


def _named(item: dict[str, Any], system: str | None, kind: str, file: str) -> Manifest:
    metadata = Fields(item, f"{file} ({kind})").part("metadata")
    name = "" if kind.endswith("Configuration") else metadata.take("name", str, "")
    if not name and not kind.endswith("Configuration"):
        raise metadata.wrong("name", "it is missing")
    if kind in ("LocalQueue", "ResourceQuota", "LimitRange"):
        name = f"{metadata.take('namespace', str, 'default')}/{name}"
    return Manifest(system, kind, name, Fields(item, f"{file} ({f'{kind} {name}'.strip()})"))
