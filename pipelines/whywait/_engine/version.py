"""Which engine computed a run."""

from pathlib import Path

from whywait_replay.version import source_hash


def engine_hash() -> str:
    """Of the kernel, of the steps to and from it, and of the studies. A run records its own policy."""
    engine = Path(__file__).parent
    hashes = source_hash(without=("presets",)), source_hash(engine), source_hash(engine.with_name("_studies"))
    return "".join(part[:6] for part in hashes)
