"""Which engine computed a run."""

from pathlib import Path

from whywait_replay.version import source_hash


def engine_hash() -> str:
    return source_hash(without=("presets",))[:8] + source_hash(Path(__file__).parent)[:8]
