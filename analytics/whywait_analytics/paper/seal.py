"""A comment in each file with the digest of the rest, by which an unedited one is known as whywait's."""

import hashlib
import re

SEAL = re.compile(rb"% whywait ([0-9a-f]{16})\n")


def sealed(content: bytes) -> bytes:
    """`%` begins a comment in both LaTeX and PDF. A PDF's must not move what comes before `startxref`."""
    at = content.rindex(b"startxref") if content.startswith(b"%PDF") else len(content)
    return content[:at] + b"% whywait " + _digest(content) + b"\n" + content[at:]


def is_paper_file(content: bytes) -> bool:
    seals = SEAL.finditer(content)
    return any(seal[1] == _digest(content[: seal.start()] + content[seal.end() :]) for seal in seals)


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest()[:16].encode()
