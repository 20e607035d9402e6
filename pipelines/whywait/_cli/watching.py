"""A thread beside a long command, which shows its progress on stderr and sees that Ctrl-C ends it."""

import math
import os
import shutil
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from whywait._files.scratch import remove_scratch
from whywait._progress import status

QUIET_S, REDRAW_S = 2, 0.2
LINE_EVERY_S = 10  # where stderr is no terminal
# Ctrl-C unwinds the command as usual, but compiled code cannot be interrupted. After this long the process
# ends without it, which is safe because a workspace is sound after a kill at any moment.
GRACE_S = 1.5


class StatusLine:
    def __init__(self) -> None:
        self.lock, self.width, self.printed_at = threading.RLock(), 0, -math.inf

    def show(self, text: str, seconds: float) -> None:
        line = text and f"[{seconds:.0f} s] " + "".join(filter(str.isprintable, text))
        with self.lock:
            if sys.stderr.isatty():
                line = line[: shutil.get_terminal_size().columns - 1]
                click.echo(f"\r{line:{self.width}}\r", err=True, nl=False)
                self.width = len(line)
            elif line and seconds >= self.printed_at + LINE_EVERY_S:
                click.echo(line, err=True)
                self.printed_at = seconds

    def clear(self) -> None:
        if self.width:
            self.show("", 0)


_line = StatusLine()


def echo(message: object, err: bool = False) -> None:
    """Print without running into the status line."""
    with _line.lock:
        _line.clear()
        click.echo(message, err=err)


def _watch(signals: socket.socket, ended: threading.Event) -> None:
    began, _line.printed_at = time.monotonic(), -math.inf
    signals.settimeout(REDRAW_S)
    with signals:
        while True:
            try:
                if not (received := signals.recv(64)):
                    return
                if signal.SIGINT in received:
                    break
            except TimeoutError:
                with _line.lock, suppress(OSError):  # A closed stderr must not end the watch.
                    if (seconds := time.monotonic() - began) >= QUIET_S and not ended.is_set():
                        _line.show(status(), seconds)
    time.sleep(GRACE_S)
    try:
        remove_scratch()
        if not ended.is_set():
            echo("\nAborted!", err=True)
    finally:
        os._exit(1)


@contextmanager
def watched() -> Iterator[None]:
    """Python's own signal handler writes to the socket, whatever the main thread is busy with."""
    (signals, sender), ended = socket.socketpair(), threading.Event()
    with sender:
        sender.setblocking(False)
        is_main = threading.current_thread() is threading.main_thread()
        before = signal.set_wakeup_fd(sender.fileno()) if is_main else None
        threading.Thread(target=_watch, args=(signals, ended), daemon=True).start()
        try:
            yield
        finally:
            if before is not None:
                signal.set_wakeup_fd(before)
            with _line.lock:
                ended.set()
                _line.clear()
