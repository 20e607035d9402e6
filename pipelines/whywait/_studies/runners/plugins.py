"""The code that stays on a Dask cluster during a study.

It is sent by value and imports whywait late, so that it can speak for a worker that has none.

`Client.scatter` cannot take its place. Dask drops all copies but one within seconds, even of a broadcast. So
two workers were sent the data six times over five maps, and the death of one of them cancelled the study.
"""

import asyncio
import pickle
import threading
from typing import Any

from distributed import Scheduler, SchedulerPlugin, WorkerPlugin


def engine() -> str:
    """All that results depend on. numpy's generator picks the jobs of a draw."""
    try:
        import numpy

        from whywait._version import engine_hash
    except ImportError as error:
        return f"no {(error.name or 'whywait').partition('.')[0]}"
    return f"engine {engine_hash()} with numpy {numpy.__version__}"


def mismatch_message(address: str, found: str, wanted: str) -> str:
    return (
        f"The Dask worker at {address} has {found}, and this command has {wanted}. "
        "Install the same whywait, in the same environment, on every worker, and restart them."
    )


class InputsPlugin(WorkerPlugin):
    """The scheduler gives a plugin to each worker once, also to those that join later."""

    def __init__(self, packed: bytes, wanted: str) -> None:
        self.packed, self.wanted = packed, wanted
        self.inputs: Any = None
        self.work: tuple[bytes, Any] = b"", None

    def setup(self, worker: Any) -> None:
        self.address, self.lock = worker.address, threading.Lock()

    def run(self, work: bytes, item: bytes) -> bytes | str:
        """The pickled result, or a message for the user."""
        if (found := engine()) != self.wanted:
            return mismatch_message(self.address, found, self.wanted)
        from whywait._errors import WhywaitError

        try:
            return pickle.dumps(self._unpickled(work)(self.inputs.loads(item)))
        except WhywaitError as error:
            return str(error)

    def _unpickled(self, work: bytes) -> Any:
        """The last one is kept, and with it the replays that it remembers."""
        from whywait._studies.runners.inputs import StudyInputs

        with self.lock:
            if self.inputs is None:
                self.inputs, self.packed = StudyInputs.unpacked(self.packed), b""
            if work != self.work[0]:
                self.work = work, self.inputs.loads(work)
            return self.work[1]


class CleanupPlugin(SchedulerPlugin):
    """Removes a client's InputsPlugin when it goes, even if it was killed. All three have one name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self.name:
            scheduler.remove_plugin(client)
            if client in scheduler.worker_plugins:
                asyncio.ensure_future(scheduler.unregister_worker_plugin(None, client))  # noqa: RUF006
