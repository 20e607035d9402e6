"""Fingerprints of this package's code."""

import hashlib
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parent
NOT_COMPILED = ("allocators", "speed", "research.py", "run.py")


@cache
def source_hash(package: Path = PACKAGE, without: tuple[str, ...] = ()) -> str:
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.*")):
        in_package = path.relative_to(package).parts
        if (path.suffix == ".py" or ("speed" in in_package[:1] and path.suffix == ".toml")) and {
            *without
        }.isdisjoint(in_package):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
