"""Exporting from a live Slurm, by one shell script that whywait either runs or prints."""

from importlib.resources import files


def script(days: int) -> str:
    return (files(__package__) / "collect.sh").read_text("utf-8").replace("@DAYS@", str(days))
