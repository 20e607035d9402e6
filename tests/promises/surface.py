"""The public surface, a fact to a line. `python -m tests.promises.surface` adds new ones to surface.txt."""

import inspect
import json
import re
import tempfile
import typing
from dataclasses import fields
from pathlib import Path

import click
from pydantic import BaseModel

import whywait
from tests.pipelines.monitoring.pending import metrics_of_a_queue
from tests.promises.frozen import FOLDER, thaw
from whywait._cli import main
from whywait._files.options import ReadOptions
from whywait._policies.presets import presets
from whywait._services.monitoring.metrics import metrics_text
from whywait._services.refresh.settings import PERIODS, Settings
from whywait._services.report.pages import facts_of
from whywait._services.report.traces import report_files
from whywait._store.catalog import connect
from whywait._store.objectives_file import KINDS, SHARED_KEYS
from whywait._systems import SYSTEMS
from whywait._systems.public.catalog import PUBLIC_TRACES
from whywait_analytics.gallery import CHARTS
from whywait_analytics.periods import Period
from whywait_analytics.report.comparison import Comparison, Side

PIN = FOLDER / "surface.txt"
# These two classes have further attributes, which docs/python.md does not promise.
PROMISED = {
    whywait.Policy: ["name", "summary", "oracle", "to_toml"],
    whywait.Trace: ["name", "jobs", "nodes", "quotas", "excluded", "assumptions"],
}


def pinned():
    return [line for line in PIN.read_text("utf-8").splitlines() if line and not line.startswith("#")]


def surface(scratch):
    workspace = thaw(scratch)
    return list(
        dict.fromkeys(
            [
                *python_names(),
                *commands(),
                *views(workspace),
                *keys("policy", whywait.Policy, without="name"),
                *(f"preset {policy.name}" for policy in presets()),
                *(f"format {name}" for name in SYSTEMS),
                *(f"public trace {name}" for name in PUBLIC_TRACES),
                *keys("settings", Settings),
                *(f"settings schedule.period = {period}" for period in PERIODS),
                *(f"objectives {key}" for key in SHARED_KEYS),
                *(line for kind, model in KINDS.items() for line in keys("objectives", model, f"{kind}.")),
                *metrics(metrics_text(workspace) + metrics_of_a_queue(Path(tempfile.mkdtemp(dir=scratch)))),
                *summaries(workspace),
            ]
        )
    )


def python_names():
    for name in dir(whywait):
        thing = getattr(whywait, name)
        yield f"python {name}"
        if inspect.isfunction(thing) or thing is whywait.Grants:
            yield from arguments(name, thing)
        for member in members(thing):
            yield f"python {name}.{member}"
            if inspect.isfunction(method := getattr(thing, member, None)):
                yield from arguments(f"{name}.{member}", method)
    yield from (f"python load_trace({option.name}=)" for option in fields(ReadOptions))
    yield from (f"chart {name}" for name in CHARTS)


def members(thing):
    if not inspect.isclass(thing):
        return []
    own = [name for name in {**inspect.get_annotations(thing), **vars(thing)} if not name.startswith("_")]
    if thing in PROMISED:
        return [name for name in PROMISED[thing] if name in own]
    return own


def arguments(name, function):
    given = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for position, argument in enumerate(given, start=1):
        place = f"{position}: " if argument.kind == argument.POSITIONAL_OR_KEYWORD else ""
        if argument.kind != argument.VAR_KEYWORD:
            yield f"python {name}({place}{argument.name}{'=' * (argument.default is not argument.empty)})"


def commands():
    for command in (main, *main.commands.values()):
        name = "command whywait" + f" {command.name}" * (command is not main)
        yield name
        positional = [each for each in command.params if isinstance(each, click.Argument)]
        for position, argument in enumerate(positional, start=1):
            need = "required" if argument.required else "optional"
            yield f"{name}, argument {position}: {need}{', repeatable' * (argument.nargs < 0)}"
        for option in (each for each in command.params if isinstance(each, click.Option)):
            value = "" if option.is_flag else " VALUE" + "..." * option.multiple
            yield from (f"{name} {flag}{value}" for flag in option.opts)
            yield from (f"{name} {option.opts[-1]} {each}" for each in getattr(option.type, "choices", ()))


def views(workspace):
    with connect(workspace) as con:
        columns = con.sql(
            "SELECT table_name, column_name, data_type FROM duckdb_columns() "
            "WHERE schema_name = 'main' AND NOT internal ORDER BY table_name, column_index"
        ).fetchall()
    return [f"view {view}.{column} {kind}" for view, column, kind in columns]


def keys(file, model, prefix="", without=None):
    for name, field in model.model_fields.items():
        if name != without:
            key = prefix + (field.alias or name)
            yield f"{file} {key}"
            yield from within(file, key, field.annotation)


def within(file, key, annotation):
    """The choices and the further keys that a type allows."""
    if typing.get_origin(annotation) is typing.Literal:
        yield from (f"{file} {key} = {choice}" for choice in typing.get_args(annotation))
    elif (
        not typing.get_origin(annotation)
        and inspect.isclass(annotation)
        and issubclass(annotation, BaseModel)
    ):
        yield from keys(file, annotation, f"{key}.")
    else:
        for part in typing.get_args(annotation):
            yield from within(file, key + ".*" * (typing.get_origin(annotation) is dict), part)


def metrics(text):
    for name, labels in re.findall(r"(?m)^(\w+)\{(.*)\}", text):
        yield f"metric {name}{{{','.join(re.findall(r'([a-z_]+)=', labels))}}}"


def summaries(workspace):
    oldest = workspace.dated_reports("lab")[-1].with_suffix(".json")
    earlier = json.loads(oldest.read_text()) | {"objectives": []}
    yield from json_keys("summary ", json.loads(report_files(workspace, "lab", earlier)[".json"]))
    with facts_of(workspace, "lab") as facts:
        sides = [Side(name, Period.of(facts, None, None)) for name in "ab"]
        yield from json_keys("comparison ", Comparison(sides).record())


def json_keys(prefix, record):
    for key, value in record.items():
        yield prefix + key
        for part in value if isinstance(value, list) else [value]:
            if isinstance(part, dict):
                yield from json_keys(f"{prefix}{key}{'[]' * isinstance(value, list)}.", part)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        known = set(pinned())
        new = [line for line in surface(Path(folder)) if line not in known]
    with PIN.open("a", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in new)
    print(f"Added {len(new)} lines to {PIN.name}.")
