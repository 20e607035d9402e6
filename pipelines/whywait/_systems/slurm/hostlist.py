"""Slurm's host lists, such as `gpu[01-04,07],rack[0-1]_blade[0-3]`."""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from math import prod

from whywait._errors import WhywaitError
from whywait._files.limits import MOST_LISTED_HOSTS, MOST_NODES

_ENTRY = r"(?:[^\s,\[\]]|\[\d{1,18}(?:-\d{1,18})?(?:,\d{1,18}(?:-\d{1,18})?)*\])+"
_LIST = re.compile(rf"{_ENTRY}(?:[,\s]+{_ENTRY})*")


def count_hosts(hostlist: str) -> int:
    """Raises ValueError, with words that continue a sentence starting with the list."""
    total = sum(
        prod(sum(len(run) for run, _ in part) for part in _runs(entry)) for entry in _entries(hostlist)
    )
    if total > MOST_NODES:
        raise ValueError(f"names more than {MOST_NODES:,} hosts. Correct its ranges.")
    return total


def expand_hosts(hostlist: str) -> list[str]:
    """The hosts in listed order, each once. Raises as `count_hosts` does."""
    count_hosts(hostlist)
    hosts = []
    for entry in _entries(hostlist):
        template = re.sub(r"\[.*?\]", "%s", entry.replace("%", "%%"))
        numbers = [[str(n).zfill(width) for run, width in part for n in run] for part in _runs(entry)]
        hosts += [template % choice for choice in product(*numbers)]
    return list(dict.fromkeys(hosts))


class HostLists:
    """Expands the host lists of one file, which together may name only so many hosts."""

    def __init__(self) -> None:
        self._named = 0

    def expand(self, lists: Sequence[tuple[str, str]]) -> Iterator[list[str]]:
        """Each list comes with its place, for messages. All are counted before any is expanded."""
        for hostlist, place in lists:
            try:
                self.count(count_hosts(hostlist) if hostlist.strip() else 0, place)
            except ValueError as error:
                raise WhywaitError(f"{place}: {hostlist[:60]!r} {error}") from None
        return (expand_hosts(hostlist) if hostlist.strip() else [] for hostlist, _ in lists)

    def count(self, hosts: int, place: str) -> None:
        self._named += hosts
        if self._named > MOST_LISTED_HOSTS:
            raise WhywaitError(
                f"{place}: the host lists so far name more than {MOST_LISTED_HOSTS:,} hosts. "
                "Correct their ranges."
            )


def _entries(hostlist: str) -> list[str]:
    if not _LIST.fullmatch(hostlist.strip(", ")):
        raise ValueError("is not a host list. Write it in full, like gpu[01-04,07],dgx3.")
    return re.findall(_ENTRY, hostlist)


def _runs(entry: str) -> list[list[tuple[range, int]]]:
    """For each pair of brackets, its runs of numbers and their padded widths."""
    return [[_run(text) for text in inside.split(",")] for inside in re.findall(r"\[(.*?)\]", entry)]


def _run(text: str) -> tuple[range, int]:
    first, _, last = text.partition("-")
    run = range(int(first), int(last or first) + 1)
    if not run:
        raise ValueError(f"has the backward range {text}. Put the lower number first.")
    return run, len(first)
