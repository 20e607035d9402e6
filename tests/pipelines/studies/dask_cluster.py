"""A real Dask scheduler and worker processes, on loopback, each in a folder of its own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from distributed import Client

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
SPY = str(Path(__file__).with_name("dask_spy.py"))
WITHOUT_WHYWAIT = "import sys; sys.modules['whywait'] = None"


def eventually(condition):
    deadline = time.monotonic() + 600  # A worker may have to compile the kernel.
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Process:
    def __init__(self, folder, hidden, *arguments):
        folder.mkdir(parents=True)
        self.folder = folder
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [Path(sys.executable).with_name("dask"), *arguments, *LOOPBACK],
                cwd=folder,
                env=os.environ | {"HIDDEN": str(hidden), "DASK_TEMPORARY_DIRECTORY": str(folder)},
                stdout=log,
                stderr=log,
            )

    def runs(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return True

    def count(self, name):
        return (self.folder / name).stat().st_size if (self.folder / name).exists() else 0

    def stall_after(self, replays):
        """Returns the file to remove for it to go on, and a test of whether it has stalled."""
        number = self.count("replays") + replays + 1
        (self.folder / f"stall at {number}").touch()
        return self.folder / f"stall at {number}", lambda: self.count("replays") == number

    def kill(self):
        self.process.kill()
        self.process.wait()


class Cluster:
    """Its workers cannot open files under `hidden`, and its scheduler has no whywait."""

    def __init__(self, folder, hidden):
        self.folder, self.hidden, self.workers = folder, hidden, {}
        options = ("--port", "0", "--scheduler-file", "address", "--preload", WITHOUT_WHYWAIT)
        self.scheduler = Process(folder / "scheduler", hidden, "scheduler", *options)
        file = folder / "scheduler" / "address"
        eventually(lambda: self.scheduler.runs() and file.exists() and "\n}" in file.read_text())
        self.address = json.loads(file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def start(self, name, preload=SPY, needle=None):
        options = ("--nthreads", "1", "--no-nanny", "--name", name, "--preload", preload)
        worker = self.workers[name] = Process(
            self.folder / name, self.hidden, "worker", self.address, *options
        )
        if needle:
            (worker.folder / "needle").write_bytes(needle)
        eventually(lambda: worker.runs() and name in self._names())
        return worker

    def kill(self, name):
        self.workers.pop(name).kill()
        eventually(lambda: name not in self._names())

    def _names(self):
        return self.client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.aliases))

    def leftovers(self):
        """The tasks, and the plugins of clients, on the scheduler and the workers."""
        tasks, plugins = self.client.run_on_scheduler(
            lambda dask_scheduler: (
                list(dask_scheduler.tasks),
                [*dask_scheduler.plugins, *dask_scheduler.worker_plugins],
            )
        )
        on_workers = self.client.run(lambda dask_worker: list(dask_worker.plugins)).values()
        return [*tasks, *(name for names in (plugins, *on_workers) for name in names if "Client" in name)]

    def close(self):
        self.client.close()
        for process in (*self.workers.values(), self.scheduler):
            process.kill()
