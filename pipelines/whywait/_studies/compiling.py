"""Saying so while the kernel is being compiled. numba announces that, and not a load from its cache."""

from contextlib import ExitStack
from functools import cache

from numba.core import event

from whywait._progress import doing


class _Notice(event.Listener):
    def __init__(self) -> None:
        self._open: list[ExitStack] = []  # One thread compiles at a time, callees within their callers.

    def on_start(self, started: event.Event) -> None:
        self._open.append(ExitStack())
        if (started.data["dispatcher"].py_func.__module__ or "").startswith("whywait_replay."):
            self._open[-1].enter_context(doing("compiling, which is needed only once"))

    def on_end(self, ended: event.Event) -> None:
        if self._open:
            self._open.pop().close()


@cache
def notice_compiling() -> None:
    event.register("numba:compile", _Notice())
