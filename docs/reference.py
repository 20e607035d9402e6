"""The parts of the manual that come from the code. A page calls one of these functions from a cog marker.

`make reference` writes the results into the pages, so that they can be read without building the site.
"""

import csv
import inspect
import io
import json
import sys
import tempfile
import textwrap
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from click.testing import CliRunner
from cogapp import Cog
from pydantic import BaseModel

import whywait
from whywait._cli import main

PAGES = sorted(Path(__file__).parent.rglob("*.md"))


def listing(meanings: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"- `{name}`: {meaning}" for name, meaning in meanings)


def names(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def commands() -> Iterator[str]:
    for name, command in main.commands.items():
        context = click.Context(command)
        yield f"### whywait {name}"
        yield f"`{' '.join(['whywait', name, *command.collect_usage_pieces(context)[1:]])}`"
        for paragraph in inspect.cleandoc(command.help).split("\n\n"):
            is_verbatim = paragraph.startswith("\b")
            yield textwrap.indent(paragraph[1:].lstrip("\n"), "    ") if is_verbatim else paragraph
        own = options_of(command)
        if name == "run":
            for flags in options_of(main.commands["ingest"]):
                del own[flags]
            yield "It takes every option of [`ingest`](#whywait-ingest), and these:"
        if own:
            yield listing(own.items())


def options_of(command: click.Command) -> dict[str, str]:
    """Each option as --help shows it, except those that every command has."""
    context, common = click.Context(command), {option.name for option in main.params}
    own = [each for each in command.params if isinstance(each, click.Option) and each.name not in common]
    return dict(option.get_help_record(context) for option in own)


def presets() -> Iterator[str]:
    folder = files("whywait_replay.policy") / "presets"
    for name in sorted(file.name.removesuffix(".toml") for file in folder.iterdir()):
        policy = whywait.load_policy(name)
        omitted = " ".join(f"{each}." for each in policy.leaves_out)
        yield f"**`{name}`**{' (oracle)' * policy.oracle}. {policy.summary}<br>*Leaves out:* {omitted}"


def policy_keys() -> Iterator[str]:
    for name, field in whywait.Policy.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield f"### Keys of `{name}`"
            yield listing(keys_of(field.default, f"{name}."))
        elif name in ("pools", "queues"):
            yield f"### Keys of `{name}`"
            yield listing(keys_of(get_args(field.annotation)[1](), f"{name}.NAME."))


def keys_of(part: BaseModel, prefix: str) -> Iterator[tuple[str, str]]:
    defaults = part.model_dump(mode="json")
    for name, field in type(part).model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from keys_of(field.default, f"{prefix}{name}.")
            continue
        default = "" if defaults[name] is None else f"={json.dumps(defaults[name])}"
        is_choice = get_origin(field.annotation) is Literal
        choices = f" One of {names(get_args(field.annotation))}." if is_choice else ""
        yield prefix + name + default, field.description + choices


def catalog(query: str) -> list[list[str]]:
    """An empty workspace has every view, with the comments of sql/comments.toml."""
    with tempfile.TemporaryDirectory() as folder:
        result = CliRunner().invoke(main, ["-w", folder, "sql", "--csv", query], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return list(csv.reader(io.StringIO(result.stdout)))[1:]


def views() -> Iterator[str]:
    comments = tomllib.loads((files("whywait_analytics") / "sql" / "comments.toml").read_text("utf-8"))
    rows = catalog(
        "SELECT table_name, column_name FROM duckdb_columns() WHERE schema_name = 'main' "
        "ORDER BY column_index"
    )
    for view, comment in comments["views"].items():
        yield f"**`{view}`**. {comment}<br>{names(column for table, column in rows if table == view)}"


def columns(view: str, like: str) -> Iterator[str]:
    """The columns whose names match a regular expression, with their meanings."""
    rows = catalog(
        "SELECT column_name, comment FROM duckdb_columns() WHERE schema_name = 'main' "
        f"AND table_name = '{view}' AND regexp_full_match(column_name, '{like}') ORDER BY column_index"
    )
    yield listing(rows)


def metrics() -> Iterator[str]:
    (file,) = Path(whywait.__file__).parent.rglob("metrics.toml")
    helps = tomllib.loads(file.read_text("utf-8"))
    yield listing((f"whywait_{name}", about) for name, about in helps.items())


def python_functions() -> Iterator[str]:
    for name in dir(whywait):
        if inspect.isfunction(function := getattr(whywait, name)):
            yield from described(function)


def python_results() -> Iterator[str]:
    for name, method in vars(whywait.Results).items():
        if not name.startswith("_"):
            yield from described(method)


def described(function: Callable[..., Any]) -> Iterator[str]:
    given = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    about = " ".join(inspect.getdoc(function).split())
    yield f"**`{function.__name__}{inspect.Signature(bare)}`**<br>{about}"


def show(paragraphs: Iterable[str]) -> None:
    print("\n" + "\n\n".join(paragraphs) + "\n")


def run_cog(*flags: str) -> int:
    """`-r` rewrites the pages, and `--check` fails if that would change one."""
    settings = ["-P", "-U", "--verbosity=1", "-p", "from docs.reference import *"]
    return Cog().main(["cog", *flags, *settings, *map(str, PAGES)])


if __name__ == "__main__":
    sys.exit(run_cog(*sys.argv[1:]))
