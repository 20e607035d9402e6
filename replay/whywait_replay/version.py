"""A fingerprint of this package's code."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def source_hash(package: Path = Path(__file__).parent) -> str:
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
