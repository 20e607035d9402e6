"""Watching a live cluster into a folder of dumps and changes."""

from importlib.metadata import version
from importlib.resources import files
from pathlib import Path


def manifests() -> str:
    return (files(__name__) / "manifests.yaml").read_text("utf-8").replace("@VERSION@", version("whywait"))


def watch(folder: Path, once: bool) -> None:
    from whywait._systems.kubernetes.collector.watching import collect  # The client is slow to import.

    collect(folder, once)
