"""Stored manifests with pseudonyms. They hold only fields that a policy reads, so no name goes unseen."""

import re
from typing import Any

import yaml

from whywait._model.trace import COHORT
from whywait._pseudonyms.names import Pseudonyms
from whywait._systems.kubernetes.api.hardware import TYPE_LABELS
from whywait._systems.kubernetes.policy.volcano import ACTIONS, PLUGINS

_NAMING = ("name", "namespace", "clusterQueue", "cohort", "cohortName", "parent", "parentName", "parentQueue")
# A resource such as `lab.example/gpu`, unless a maker of GPUs named it.
_OWN_RESOURCE = re.compile(
    r"(?<![\w.-])((?:binpack\.resources\.)?+)(?!(?:nvidia|amd|gpu\.intel)\.com/)([\w.-]+)/([\w.-]+)"
)


def hide_names(text: str, names: Pseudonyms) -> str:
    def resources(text: str) -> str:
        def stand_in(found: re.Match[str]) -> str:
            return f"{found[1]}{names.of('tenant', found[2])}/{'gpu' if found[3] == 'gpu' else 'other'}"

        return _OWN_RESOURCE.sub(stand_in, text)

    def hidden(value: Any, manifest: dict[str, Any], outer: str = "", key: str = "") -> Any:
        if key == "nodeLabels":
            return {k: names.of_typed("gpu_type", str(v)) for k, v in value.items() if k in TYPE_LABELS}
        if isinstance(value, dict):
            return {resources(k): item and hidden(item, manifest, key, k) for k, item in value.items()}
        if isinstance(value, list):
            return [hidden(item, manifest, outer, key) for item in value]
        if key == "actions":
            return ", ".join(word for word in map(str.strip, value.split(",")) if word in ACTIONS)
        if key not in _NAMING or outer == "resources":
            return resources(value) if isinstance(value, str) and key != "apiVersion" else value
        is_root = value == "root" and "volcano.sh/" in str(manifest.get("apiVersion"))
        if is_root or (outer == "plugins" and value in PLUGINS):
            return value
        if outer == "flavors" or manifest.get("kind") == "ResourceFlavor":
            return names.of_typed("flavor", str(value))
        is_cohort = key.startswith("cohort") or manifest.get("kind") == "Cohort"
        prefix = COHORT if is_cohort else ""
        return names.of_typed("tenant", f"{prefix}{value}").removeprefix(prefix)

    return yaml.safe_dump_all(hidden(each, each) for each in yaml.safe_load_all(text))
