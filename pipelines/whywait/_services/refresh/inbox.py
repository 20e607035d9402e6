"""The files in data/inbox: which are completely written, taking them, and setting one aside."""

import glob
import hashlib
import logging
import os
import re
import secrets
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from string import ascii_lowercase

from whywait._files.file import printable
from whywait._files.scratch import scratch_folder
from whywait._store.atomic import write_whole
from whywait._store.layout import Workspace
from whywait._store.privacy import REASON, make_private, make_private_folder
from whywait._systems.exports import source_exports

log = logging.getLogger("whywait")

LITTER = (".", "~$", "__MACOSX")
IN_TRANSIT = (".part", ".partial", ".filepart", ".crdownload", ".download", ".tmp", ".temp", ".swp", "~")
NOT_IN_LINES = (".gz", ".tgz", ".tar", ".zip", ".bz2", ".xz", ".parquet", ".pq", ".json", ".xlsx", ".xlsm")
# sacct may print nothing for minutes, or pause within a line.
PATIENCE_WITH_UNFINISHED = 4
DELIVERED = "delivered-"
CLUSTER_NAME = "up to 60 letters, digits, dots, dashes and underscores, such as campus-2"


def is_cluster_name(name: str) -> bool:
    """Whether it can be a subfolder that the inbox looks into."""
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,59}", name)) and not name.lower().endswith(
        IN_TRANSIT
    )


def deliver(workspace: Workspace, cluster: str, folder: Path) -> list[str]:
    """Drop private copies of the exports in a folder, all at once. Gives their names."""
    with scratch_folder() as scratch:
        found = source_exports(folder, scratch)
        make_private_folder(workspace, home := workspace.inbox / cluster)
        for earlier in home.glob(f"{DELIVERED}*"):
            if not any(_files(earlier)):
                shutil.rmtree(earlier, ignore_errors=True)
        draft = home / f".{DELIVERED}{_letters(secrets.token_hex())}"
        draft.mkdir(0o700)
        names = [export.label.removeprefix(f"{folder.as_posix()}/") for export in found]
        for name, export in zip(names, found, strict=True):  # An archive's members may share a name.
            own = f"{_letters(folder.name)}-{_letters(secrets.token_hex())}"
            write_whole(draft / own / Path(name).name, export.content, mode=0o600)
        draft.rename(draft.with_name(draft.name[1:]))
    return names


def refusals(workspace: Workspace, cluster: str, folder: Path) -> dict[str, str]:
    """Why files that were delivered from that folder are set aside, whichever refresh took them in."""
    reasons = (workspace.rejected / cluster).glob(f"{DELIVERED}*/{_letters(folder.name)}-*/*{REASON}")
    return {path.name.removesuffix(REASON): path.read_text("utf-8").strip() for path in sorted(reasons)}


def _letters(seed: str) -> str:
    """For a folder's name. It has no digits, since a dump may be dated by its path."""
    return "".join(ascii_lowercase[byte % 26] for byte in hashlib.sha256(seed.encode()).digest()[:12])


@dataclass(frozen=True)
class Delivery:
    path: Path
    dropped_as: Path  # relative to the inbox

    @property
    def subfolder(self) -> str | None:
        return self.dropped_as.parts[0] if len(self.dropped_as.parts) > 1 else None

    def __str__(self) -> str:
        return printable(f"data/inbox/{self.dropped_as.as_posix()}")


def settling_times(workspace: Workspace, settle_s: float) -> dict[Path, float]:
    """For each dropped file, the time from which it counts as completely written, if it stays as it is."""
    times = {}
    for path in _files(workspace.inbox):
        with suppress(FileNotFoundError):
            # Unlike the time of modification, this one cannot be set back by the program that copies.
            changed = path.lstat().st_ctime
            if re.fullmatch(rf"{DELIVERED}[a-z]{{12}}", path.parent.parent.name):  # It appeared whole.
                times[path] = changed
                continue
            times[path] = changed + settle_s * (PATIENCE_WITH_UNFINISHED if _looks_unfinished(path) else 1)
    return times


def settled(workspace: Workspace, settle_s: float) -> dict[Path, float]:
    still = {path: at for path, at in settling_times(workspace, settle_s).items() if at <= time.time()}
    in_use = _open_for_writing() if still else set()
    return {path: at for path, at in still.items() if path.parent.resolve() / path.name not in in_use}


def wait_until_settled(workspace: Workspace, settle_s: float) -> None:
    """Once only, so a file that goes on growing holds nothing up."""
    if (left_s := max(settling_times(workspace, settle_s).values(), default=0) - time.time()) > 0:
        log.info("Waiting %.0f s, to see that the inbox's files are completely written", left_s)
        time.sleep(min(left_s, settle_s * PATIENCE_WITH_UNFINISHED))


def take(workspace: Workspace, path: Path) -> None:
    folder = workspace.taken / str(time.time_ns())
    target = folder / path.relative_to(workspace.inbox)
    make_private_folder(workspace, target.parent)
    try:
        path.rename(target)
    except OSError:
        shutil.rmtree(folder)
        raise
    make_private(target)


def taken(workspace: Workspace) -> list[Delivery]:
    """In the order in which they were taken."""
    folders = sorted(workspace.taken.glob("*"))
    return [Delivery(path, path.relative_to(folder)) for folder in folders for path in _files(folder)]


def discard(delivery: Delivery) -> None:
    shutil.rmtree(delivery.path.parents[len(delivery.dropped_as.parts) - 1])


def set_aside(workspace: Workspace, delivery: Delivery, reason: str) -> Path:
    folder = workspace.rejected / delivery.dropped_as.parent
    make_private_folder(workspace, folder)
    name = os.fsdecode(os.fsencode(delivery.path.name)[-200:])  # leaves room for the number and the ending
    names = (f"{number}-{name}" if number > 1 else name for number in count(1))
    text = f"{reason}\n".encode()
    target = next(folder / each for each in names if _is_free(folder / each, text))
    write_whole(Path(f"{target}{REASON}"), text, mode=0o600)
    shutil.move(delivery.path, target)
    discard(delivery)
    return target


def _is_free(target: Path, reason: bytes) -> bool:
    """This very reason may be there already, from a refresh that was killed."""
    beside = Path(f"{target}{REASON}")
    is_own = not os.path.lexists(beside) or (beside.is_file() and beside.read_bytes() == reason)
    return is_own and not os.path.lexists(target)


def _files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.glob("*")):
        if path.name.startswith(LITTER) or path.name.lower().endswith(IN_TRANSIT):
            continue
        yield from _files(path) if path.is_dir() and not path.is_symlink() else [path]


def _open_for_writing() -> set[Path]:
    """As far as Linux shows them to this user. A loop of exports into one file may pause for any time."""
    found = set()
    for descriptor in glob.iglob("/proc/[0-9]*/fd/*"):  # noqa: PTH207 (Path.glob raises if a process ends)
        with suppress(OSError):
            if os.lstat(descriptor).st_mode & stat.S_IWUSR:
                found.add(Path(descriptor).readlink())
    return found


def _looks_unfinished(path: Path) -> bool:
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    return not path.stat().st_size or not (path.name.lower().endswith(NOT_IN_LINES) or _ends_its_line(path))


def _ends_its_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 1))
        return file.read(1) in (b"\n", b"\r")
