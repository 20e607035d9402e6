"""The `whywait` command. Each command imports what it needs only when it runs, to start quickly."""

import atexit
import ctypes
import errno
import gc
import logging
import platform
from typing import Any

import click

from whywait._cli import (
    collecting,
    forecasting,
    inspecting,
    monitoring,
    refresh,
    reporting,
    running,
    sql,
    studying,
    ui,
)
from whywait._cli.options import workspace_option
from whywait._cli.watching import echo
from whywait._errors import WhywaitError, with_remedy

M_MMAP_THRESHOLD = -3


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except WhywaitError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            if error.errno == errno.EPIPE:  # As in `whywait sql ... | head`, which click ends quietly.
                raise
            raise click.ClickException(with_remedy(error)) from error

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        echo(prefix + record.getMessage(), err=True)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@workspace_option
@click.version_option(package_name="whywait")
def main() -> None:
    """Why jobs wait in a shared GPU cluster, and what to change.

    Start with `whywait run`, which takes a demo cluster through to a report.
    """
    # Importing and compiling make millions of objects that stay. Searching them for garbage is slow.
    gc.set_threshold(100_000, 20, 100)
    atexit.register(gc.freeze)
    if platform.libc_ver()[0] == "glibc":  # It would keep freed arrays: a fifth of a large run's memory.
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 4 << 20)
    log = logging.getLogger("whywait")
    log.handlers, log.propagate = [Stderr()], False
    log.setLevel(logging.INFO)


for module in (
    running,
    forecasting,
    collecting,
    reporting,
    sql,
    inspecting,
    studying,
    monitoring,
    refresh,
    ui,
):
    for command in module.COMMANDS:
        main.add_command(command)
