"""Replays on a Dask cluster. Dask itself repeats the tasks of a worker that is lost."""

import logging
import pickle
import re
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import dask
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, get_worker

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._studies.runners import Item, Result, plugins
from whywait._studies.runners.inputs import StudyInputs
from whywait_analytics.words import count
from whywait_replay.workload import Workload

log = logging.getLogger("whywait")
cloudpickle.register_pickle_by_value(plugins)

AHEAD = 4  # tasks for each thread
FEWEST_AHEAD = 256  # so that one slow task does not leave the other threads idle


class Cluster:
    def __init__(self, client: Client, address: str, inputs: StudyInputs) -> None:
        self.client, self.address, self.inputs = client, address, inputs
        self.threads = self._await_workers()

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
        name, pickled, sent = self.client.id, self.inputs.dumps(work), deque[Future]()

        def whywait(work: bytes, item: bytes) -> bytes | str:  # Nested, so that it too is sent by value.
            return get_worker().plugins[name].run(work, item)  # type: ignore[attr-defined]

        with _explained(self.address):
            for number, item in enumerate(items):
                task = whywait, pickled, self.inputs.dumps(item)
                sent.append(self.client.submit(*task, pure=False, priority=-number))
                if len(sent) > max(FEWEST_AHEAD, AHEAD * self.threads):
                    yield self._result(sent.popleft())
            while sent:
                yield self._result(sent.popleft())

    def _result(self, future: Future) -> Any:
        timeout_s = 1.0
        while True:
            try:
                answer = future.result(timeout_s)
                break
            except TimeoutError:
                timeout_s *= 2 if future.done() else 1  # A large result is on its way.
                self.threads = self._await_workers()
        if isinstance(answer, str):
            raise WhywaitError(answer)
        return pickle.loads(answer)

    def _await_workers(self) -> int:
        deadline = time.monotonic() + _patience_s()
        while not (threads := sum(self.client.nthreads().values())):
            if time.monotonic() > deadline:
                raise WhywaitError(
                    f"The Dask scheduler at {self.address} has had no workers for {_patience_s():g} s. "
                    "Start some with `dask worker ADDRESS`, and run this again."
                )
            time.sleep(0.2)
        return threads


@contextmanager
def connected(address: str, workloads: Sequence[Workload], policies: Sequence[Policy]) -> Iterator[Cluster]:
    """Closing the client cancels its tasks, and the CleanupPlugin does the rest."""
    inputs = StudyInputs.of(workloads, policies)
    packed = inputs.packed()
    with _client(address) as client:
        with _explained(address):
            cluster = Cluster(client, address, inputs)
            _require_alike(client)
            client.register_plugin(plugins.CleanupPlugin(client.id), client.id)
            client.register_plugin(plugins.InputsPlugin(packed, plugins.engine()), client.id)
        del packed
        log.info("Replaying on %s of the Dask cluster at %s", count(cluster.threads, "thread"), address)
        yield cluster


def _patience_s() -> float:
    return parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))


class _ClosingClient(Client):
    def start(self, **options: Any) -> None:
        """One that fails to start, or is interrupted, would else hold up Python's exit for a minute."""
        try:
            super().start(**options)
        except BaseException:
            self.close()
            raise


def _client(address: str) -> Client:
    remedy = "Give the address that `dask scheduler` prints, as tcp://HOST:PORT."
    if not re.fullmatch(r"(\w+://)?[^/\s]+:\d{1,5}", address):  # Dask would fill in what is missing.
        raise WhywaitError(f"--dask {address!r} is no address. {remedy}")
    try:
        return _ClosingClient(address, set_as_default=False, direct_to_workers=False)
    except OSError:
        raise WhywaitError(
            f"No Dask scheduler answered at {address} within {_patience_s():g} s. {remedy}"
        ) from None
    except (ValueError, TypeError, RuntimeError, ImportError) as error:
        if address.startswith("tls:"):
            remedy = "Name your certificate in Dask's settings, under distributed.comm.tls."
        raise WhywaitError(f"--dask {address}: {str(error).rstrip('.')}. {remedy}") from None


def _require_alike(client: Client) -> None:
    """Python comes first, since code that is sent by value runs on one minor version only."""
    versions: Any = client.get_versions()
    python = _python(versions["client"])
    for place, found in {"scheduler": versions["scheduler"], **versions["workers"]}.items():
        if _python(found) != python:
            raise WhywaitError(
                f"Dask ({place}) runs Python {_python(found)}, and this command {python}. Use one version."
            )
    for address, engine in client.run(plugins.engine, on_error="ignore").items():
        if engine != plugins.engine():
            raise WhywaitError(plugins.mismatch_message(address, engine, plugins.engine()))


def _python(versions: dict[str, Any]) -> str:
    return ".".join(versions["host"]["python"].split(".")[:2])


@contextmanager
def _explained(address: str) -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise WhywaitError(
            f"Dask's workers keep dying on the same replays. Read the log of {error.last_worker.address}; "
            "if it ran out of memory, give each worker more, or fewer threads."
        ) from None
    except (OSError, CancelledError):
        raise WhywaitError(
            f"The connection to the Dask scheduler at {address} was lost. Run this again once it is back."
        ) from None
