"""A command in a process of its own, which a fault strikes at a chosen step.

A step is any moment at which the command is about to change a file in the workspace. The processes are
forked from one that has done the imports, which would otherwise take most of each test's time.
"""

import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from whywait._cli import main

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["pytest", "whywait._cli", "whywait._dagster.launch", "whywait._studies.runs"]
)
CHANGES = ("os.mkdir", "os.rename", "os.remove", "shutil.rmtree", "sqlite3.connect")


@dataclass(frozen=True)
class Kill:
    """With a delay, it lands inside a write or a replay."""

    step: int
    delay_s: float = 0

    def strike(self):
        if self.delay_s:
            threading.Timer(self.delay_s, os.kill, [os.getpid(), signal.SIGKILL]).start()
        else:
            os.kill(os.getpid(), signal.SIGKILL)


@dataclass(frozen=True)
class FullDisk:
    """From then on, the system lets no file grow past `room` bytes."""

    step: int
    room: int = 0

    def strike(self):
        resource.setrlimit(resource.RLIMIT_FSIZE, (self.room, self.room))


class Victim:
    def __init__(self, root, arguments, fault=None):
        (self._output, output), (self._steps, steps) = PROCESSES.Pipe(False), PROCESSES.Pipe(False)
        self._process = PROCESSES.Process(target=_run, args=(root, arguments, fault, output, steps))
        self._process.start()
        output.close()
        steps.close()
        self._readers = ThreadPoolExecutor(2)
        self._texts = [self._readers.submit(_read, pipe) for pipe in (self._output, self._steps)]

    def is_running(self):
        return self._process.is_alive()

    def finish(self):
        self._process.join(600)
        self._process.kill()
        self._readers.shutdown()
        output, steps = (text.result() for text in self._texts)
        return Ending(self._process.exitcode, output, steps.splitlines())


@dataclass(frozen=True)
class Ending:
    status: int
    output: str
    steps: list[str]  # each is the event, a space, and the path within the workspace


def _read(pipe):
    with pipe, open(pipe.fileno(), closefd=False, errors="replace") as file:
        return file.read()


def _run(root, arguments, fault, output, steps):
    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    sys.dont_write_bytecode = True  # A full disk would leave it cut short.
    tempfile.tempdir = str(root.parent)  # A kill leaves scratch folders behind.
    taken = []

    def watch(event, details):
        if event in CHANGES or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)):
            path = Path(str(details[0]))
            if path.is_relative_to(root):
                os.write(steps.fileno(), f"{event} {path.relative_to(root)}\n".encode())
                taken.append(path)
                if fault and len(taken) == fault.step + 1:
                    fault.strike()

    sys.addaudithook(watch)
    main(["-w", str(root), *arguments])
