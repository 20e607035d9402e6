"""This package's .sql files."""

from importlib.resources import files


def statement(name: str) -> str:
    return files("whywait._services.monitoring").joinpath("sql", f"{name}.sql").read_text(encoding="utf-8")
