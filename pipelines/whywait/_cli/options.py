"""The options that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from whywait._files.options import ReadOptions, flag_of
from whywait._services.workspace import open_workspace
from whywait._store.layout import WORKSPACE_VARIABLE

if TYPE_CHECKING:
    from whywait._services.sources import Request

Command = TypeVar("Command", bound=Callable[..., Any])


def _remember_workspace(context: click.Context, _: click.Parameter, folder: str | None) -> None:
    # Contexts share `meta`, so -w works before the command and after it.
    if folder:
        context.meta["workspace"] = folder


def _pairs(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for value in values:
        ours, _equals, theirs = value.partition("=")
        if not ours or not theirs:
            raise click.BadParameter(f"write {value!r} as COLUMN=THEIRS, such as gpus=num_gpus.")
        if pairs.setdefault(ours, theirs) != theirs:
            raise click.BadParameter(f"{ours} is mapped twice. Keep one.")
    return pairs


def _names(_: click.Context, __: click.Parameter, value: str | None) -> tuple[str, ...]:
    return tuple((value or "").replace(",", " ").split())


workspace_option = click.option(
    "-w",
    "--workspace",
    metavar="DIR",
    expose_value=False,
    callback=_remember_workspace,
    help=f"The workspace. Default: ${WORKSPACE_VARIABLE}, else the current folder.",
)


def pass_workspace(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the option -w, and the workspace as its first argument."""

    @workspace_option
    @wraps(command)
    def in_workspace(**arguments: Any) -> None:
        command(open_workspace(click.get_current_context().meta.get("workspace")), **arguments)

    return in_workspace


set_option = click.option(
    "--set",
    "settings",
    metavar="PART.KEY=VALUE",
    multiple=True,
    help="Change a setting, which gives the policy a new name. Repeatable.",
)

_TABLE = click.Path(exists=True, path_type=Path)

_STORED = {flag_of(name)[2:]: name for name in vars(ReadOptions()) if name not in ("name", "pseudonym_key")}

# All but --replace, --forget and the window's three are the fields of ReadOptions.
_READ_OPTIONS = (
    click.option("--name", metavar="NAME", help="The trace's name. Default: the path's stem."),
    click.option(
        "--replace",
        "force",
        is_flag=True,
        help="Replace the trace even with another source, or with fewer jobs.",
    ),
    click.option(
        "--forget",
        metavar="OPTION",
        type=click.Choice(list(_STORED)),
        multiple=True,
        help="Drop an option that the source was read with, such as nodes. Repeatable.",
    ),
    click.option("--format", metavar="F", help="The source's format. Default: recognised from the content."),
    click.option("--nodes", type=_TABLE, metavar="FILE", help="Nodes, in place of the source's."),
    click.option("--quotas", type=_TABLE, metavar="FILE", help="Quotas, in place of the source's."),
    click.option(
        "--map",
        "columns",
        metavar="COLUMN=THEIRS",
        multiple=True,
        callback=_pairs,
        help="Read a column under the source's name for it. Repeatable.",
    ),
    click.option("--cluster", metavar="NAME", help="Which cluster, where the source holds several."),
    click.option(
        "--timezone", metavar="ZONE", help="For times without an offset, such as Europe/Paris. Default: UTC."
    ),
    click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="How to read 01/02/2024."),
    click.option(
        "--repeated-hour",
        type=click.Choice(["first", "second"]),
        help="Which hour is meant when daylight saving ends.",
    ),
    click.option(
        "--decimal", type=click.Choice(["point", "comma"]), help="The decimal mark, which settles 1,234."
    ),
    click.option(
        "--sacct-columns",
        metavar="A,B,...",
        callback=_names,
        help="The columns of a sacct file without a header.",
    ),
    click.option(
        "--gpus-per-processor",
        type=click.FloatRange(min=0, min_open=True),
        metavar="N",
        help="For SWF logs. Default: 1.",
    ),
    click.option(
        "--pseudonyms", is_flag=True, help="Replace the names in the source, so that a report can be shared."
    ),
    click.option(
        "--from", "since", metavar="TIME", help="Keep the jobs submitted from then, as a new trace."
    ),
    click.option("--until", metavar="TIME", help="Keep the jobs submitted before then, as a new trace."),
    click.option(
        "--warm", is_flag=True, help="With --from, start from what history had running and waiting."
    ),
)


def request_from(options: dict[str, Any]) -> "Request":
    from whywait._services.sources import Request

    window = {name: value for name in ("since", "until", "warm") if (value := options.pop(name))}
    forget, force = tuple(_STORED[flag] for flag in options.pop("forget")), options.pop("force")
    return Request(ReadOptions(**options), window, forget, force)


def read_options(command: Command) -> Command:
    for option in reversed(_READ_OPTIONS):
        command = option(command)
    return command
