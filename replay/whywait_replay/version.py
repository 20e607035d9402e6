"""Fingerprints of this package's code."""

import hashlib
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parent
NOT_COMPILED = ("allocators", "speed", "presets", "research.py", "initial.py", "run.py")


@cache
def source_hash(package: Path = PACKAGE, without: tuple[str, ...] = ()) -> str:
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.*")):
        if path.suffix in (".py", ".toml") and set(without).isdisjoint(path.relative_to(package).parts):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
