"""Which engine computed a run."""

from pathlib import Path

from whywait_replay.version import source_hash


def engine_hash() -> str:
    """Of the kernel, of the steps to and from it, and of the studies. A run records its own policy."""
    ours = (source_hash(Path(__file__).with_name(package)) for package in ("_engine", "_studies"))
    hashes = source_hash(without=("presets",)), *ours
    return "".join(part[:6] for part in hashes)
