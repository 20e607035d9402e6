"""What is being done at this moment, and how far it is. The work says so here, and a caller may show it."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")


@dataclass(eq=False)
class Step:
    what: str
    how_far: Callable[[], str] | None = None

    def __str__(self) -> str:
        return f"{self.what} ({self.how_far()})" if self.how_far else self.what

    def follow(self, share: Callable[[], float]) -> None:
        """`share` is called from another thread, so it can read a kernel's state while that runs."""
        self.how_far = lambda: f"{share():.0%}"


_steps: list[Step] = []  # the outermost first


def status() -> str:
    """Empty if nothing is under way. Threads that do the same thing count once."""
    return ": ".join(dict.fromkeys(map(str, _steps.copy())))


@contextmanager
def doing(what: str) -> Iterator[Step]:
    _steps.append(step := Step(what))
    try:
        yield step
    finally:
        _steps.remove(step)


def counted(what: str, results: Iterable[Item], total: int, done: int = 0) -> Generator[Item, None, None]:
    """For results that take time to come."""
    with doing(what) as step:
        step.how_far = lambda: f"{done:,} of {total:,} done"
        for result in results:
            yield result
            done += 1


def each(what: str, items: Collection[Item]) -> Iterator[Item]:
    """For a loop whose body takes the time."""
    return counted(what, items, len(items))
