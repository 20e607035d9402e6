"""The files behind a path: a lone file, a folder, archives or workbooks. Members unpack on demand."""

import hashlib
import io
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePosixPath

from whywait._errors import WhywaitError
from whywait._files import archives, limits, workbook
from whywait._files.archives import Allowance, Opener, reading
from whywait._files.file import HEAD_BYTES, SourceFile
from whywait._files.scratch import scratch_folder

Matches = Callable[[SourceFile], bool]

# Going back in a compressed tar means decompressing it again, so small members are kept in passing.
KEEP_IN_PASSING_BYTES = 64 * 1024 * 1024
_COMPRESSED_ENDING = re.compile(r"(?i)\.(gz|bz2|xz)$")


class Source:
    """The files of a path, shallowest first and then by name. Use it in a `with` block.

    With `only`, an archive is read no further than it takes to find members with those path endings.
    """

    def __init__(self, path: Path, *more: Path, only: Collection[str] = ()) -> None:
        self.path = path
        self._only = only
        with ExitStack() as self._stack:
            self._scratch = self._stack.enter_context(scratch_folder())
            self.files = [
                file for root in (path, *more) for found in _walk(root) for file in self._expand(found)
            ]
            if not self.files:
                raise WhywaitError(
                    f"{path} holds no files to read. Give the folder or archive that has the trace."
                )
            self._stack = self._stack.pop_all()
        self.files.sort(key=lambda file: (file.depth, file.label))

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def __iter__(self) -> Iterator[SourceFile]:
        return iter(self.files)

    def find(self, name: str, matches: Matches, beside: SourceFile | None = None) -> SourceFile | None:
        """The file of that name, even if it is unusable, or else the first whose content matches."""
        files = [file for file in self.files if beside is None or file.folder == beside.folder]
        return next((file for file in files if file.name == name), None) or next(filter(matches, files), None)

    def require(self, name: str, matches: Matches) -> SourceFile:
        if file := self.find(name, matches):
            return file
        raise WhywaitError(f"{self.path} has no {name}. Give a folder or an archive that holds it.")

    def job_log(
        self, name: str, matches: Matches, cluster_of: Callable[[SourceFile], str], wanted: str | None
    ) -> SourceFile:
        """As `require`. Where there is a file for each of several clusters, that of the `wanted` one."""
        logs = list(filter(matches, self.files)) or [self.require(name, matches)]
        chosen = [
            log for log in logs if len(logs) == 1 or not wanted or cluster_of(log).lower() == wanted.lower()
        ]
        if len(chosen) == 1:
            return chosen[0]
        names = sorted(set(map(cluster_of, logs)))
        remedy = f"Choose with --cluster: {', '.join(names)}."
        raise WhywaitError(
            f"{logs[0].label} is one of {len(logs)} job logs in this source. "
            + (remedy if len(names) == len(logs) else "Give a path that holds one.")
        )

    def digests(self) -> list[str]:
        """The SHA-256 of each file that was read, unpacked."""
        return [file.sha256() for file in {file.workbook or file for file in self.files if file.used}]

    def _expand(self, path: Path) -> list[SourceFile]:
        label = path.as_posix()
        with reading(label):
            allowance = Allowance(label, path.stat().st_size)
            file = self._decompressed(SourceFile(label, path.name, path, self._scratch), allowance)
            if archives.is_tar(file.first_bytes):
                members = archives.tar_members(path, file.opener, self._wanted, allowance, self._stack)
                return self._files_of(label, members, allowance, in_passing=True)
            if archives.is_zip(file.first_bytes, file.name):
                members = archives.zip_members(file.unpack(), self._wanted, allowance, self._stack)
                return self._files_of(label, members, allowance, in_passing=False)
        return self._sheets_or_file(file, allowance)

    def _files_of(
        self, archive: str, members: Iterator[tuple[str, int, Opener]], allowance: Allowance, in_passing: bool
    ) -> list[SourceFile]:
        files = []
        for member, size, content in members:
            inner = PurePosixPath(member)
            kept = in_passing and size >= HEAD_BYTES and (self._only or size <= KEEP_IN_PASSING_BYTES)
            found = archives.unpack(content, self._scratch, None) if kept else content
            file = SourceFile(f"{archive}/{inner}", inner.name, found, self._scratch)
            files += self._sheets_or_file(self._decompressed(file, allowance), allowance)
            if len(files) == len(self._only):
                break
        return files

    def _decompressed(self, file: SourceFile, allowance: Allowance) -> SourceFile:
        if not (opens := archives.decompressor(file.first_bytes)):
            return file
        name = _COMPRESSED_ENDING.sub("", file.name)
        return SourceFile(file.label, name, partial(opens, file.unpack()), self._scratch, allowance)

    def _sheets_or_file(self, file: SourceFile, allowance: Allowance) -> list[SourceFile]:
        if not workbook.is_workbook(file.first_bytes, file.name):
            return [file]
        sheets = []
        with reading(file.label):
            for title, content in workbook.sheets(file.unpack(), file.label, self._scratch, allowance):
                ending = f"[{title.replace('/', ' ')}]"
                sheets.append(SourceFile(file.label + ending, file.name + ending, content, self._scratch))
                sheets[-1].sheet, sheets[-1].workbook = title, file
        return sheets or [SourceFile(file.label, file.name, io.BytesIO, self._scratch)]  # an empty file

    def _wanted(self, member: str) -> bool:
        if self._only:
            return any(f"/{member}".endswith(f"/{ending}") for ending in self._only)
        inner = PurePosixPath(member)
        return inner.name not in ("", "..") and not any(map(_is_litter, inner.parts))


def _walk(path: Path, depth: int = 0) -> list[Path]:
    if not path.exists():
        raise WhywaitError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        if not path.is_file():
            raise WhywaitError(f"{path} is a pipe or a device. Save its content to a file, and give that.")
        return [path]
    if depth > limits.DEEPEST_FOLDER:
        raise WhywaitError(
            f"{path} lies over {limits.DEEPEST_FOLDER} folders deep. Give a folder nearer the files."
        )
    with reading(str(path)):
        entries = sorted(entry for entry in path.iterdir() if not _is_litter(entry.name))
    kept = [entry for entry in entries if entry.is_file() or (entry.is_dir() and not entry.is_symlink())]
    return [file for entry in kept for file in _walk(entry, depth + 1)]


def _is_litter(name: str) -> bool:
    return name != ".." and name.startswith((".", "__MACOSX", "~$"))


def checksum(digests: Collection[str]) -> str:
    """One file's own; for several, that of their sorted digests, a line each. Names play no part."""
    distinct = sorted(set(digests))
    lines = "".join(f"{digest}\n" for digest in distinct)
    return distinct[0] if len(distinct) == 1 else hashlib.sha256(lines.encode()).hexdigest()


def trace_name(path: Path) -> str:
    """A path's stem, without the endings of a compressed file."""
    whole = Path(path.resolve().name if path.name in ("", "..") else path.name)
    if path.is_dir():
        return whole.name
    return Path(_COMPRESSED_ENDING.sub("", whole.name) or whole.name).stem
