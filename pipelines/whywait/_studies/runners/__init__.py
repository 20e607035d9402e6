"""Where a study's replays run: on this machine's `cores`, or on a Dask `cluster`."""

import shlex
import sys
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol, TypeVar

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._studies.runners.cores import Cores
from whywait_replay.workload import Workload

Item = TypeVar("Item")
Result = TypeVar("Result")


class Runner(Protocol):
    @property
    def threads(self) -> int: ...

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
        """Results in order. For a cluster's sake, all three must pickle, and `work` may run twice."""


def runner_for(
    dask: str | None, workloads: Sequence[Workload], policies: Sequence[Policy]
) -> AbstractContextManager[Runner]:
    """`dask` is a scheduler's address. `policies` must have among them every user's function in the study."""
    if dask is None:
        return nullcontext(Cores(max(workloads, key=lambda workload: len(workload.jobs.duration))))
    if not find_spec("distributed"):
        raise WhywaitError(f"--dask needs the extra `dask`. Install it with: {_install_command()}")
    from whywait._studies.runners.cluster import connected

    return connected(dask, workloads, policies)


def _install_command() -> str:
    """By path, since whywait is not on PyPI."""
    project = Path(__file__).parents[4]
    if (project / "pyproject.toml").is_file():
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, "-e", f"{project}[dask]"])
    return "pip install '/path/to/whywait[dask]', with the folder that you installed it from"
