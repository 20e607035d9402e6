"""Stored manifests with pseudonyms."""

import re
from typing import Any

import yaml

from whywait._pseudonyms.names import Pseudonyms

_FREE_TEXT = re.compile(r"(?i).*(labels|selector|tolerations|taints|arguments|annotations)")
# Kubernetes's own words begin with a capital, and the names that a site chooses cannot.
_NOBODYS = re.compile(r"[A-Z][A-Za-z]+|[\d.]+[A-Za-z]{0,2}|cpu|memory|pods|\w+\.com/gpu")


def hide_names(text: str, names: Pseudonyms) -> str:
    def hidden(value: Any, key: str = "", is_flavor: bool = False) -> Any:
        if isinstance(value, list):
            return [hidden(item, key, key == "flavors") for item in value]
        if isinstance(value, dict):
            is_flavor |= value.get("kind") == "ResourceFlavor"
            kept = (name for name in value if not _FREE_TEXT.fullmatch(str(name)))
            return {name: hidden(value[name], str(name), is_flavor) for name in kept}
        if not isinstance(value, str) or key == "apiVersion" or _NOBODYS.fullmatch(value):
            return value
        return names.of("gpu_type" if is_flavor else "tenant", value)

    return yaml.safe_dump_all(map(hidden, yaml.safe_load_all(text)))
