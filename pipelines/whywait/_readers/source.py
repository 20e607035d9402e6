"""The files behind a path: a lone file, a folder, or archives. Members are unpacked only on demand."""

import codecs
import gzip
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, BinaryIO, cast

from whywait._errors import WhywaitError

HEAD_BYTES = 64 * 1024
# Going back in a compressed tar means decompressing it again, so small members are kept in passing.
KEEP_IN_PASSING_BYTES = 64 * 1024 * 1024

Opener = Callable[[], IO[bytes]]


class SourceFile:
    """One file, wherever it lies. `name` is its bare name, and `label` says where it is, for messages."""

    def __init__(self, label: str, name: str, content: Path | Opener, scratch: Path) -> None:
        self.label, self.name = label, name
        self.used = False
        self._content, self._scratch = content, scratch
        with _reading(label), content.open("rb") if isinstance(content, Path) else content() as stream:
            self.first_bytes = stream.read(HEAD_BYTES)
        self.head = self.first_bytes.decode("utf-8-sig", errors="replace")

    @property
    def stem(self) -> str:
        return self.name.split(".")[0].lower()

    @property
    def folder(self) -> str:
        return PurePosixPath(self.label).parent.as_posix()

    @property
    def depth(self) -> int:
        return self.label.count("/")

    def check(self) -> None:
        """Refuse what cannot be data in any format."""
        if not self.head.strip():
            raise WhywaitError(f"{self.label} is empty. Export or download it again.")
        if self.head.startswith("version https://git-lfs"):
            raise WhywaitError(
                f"{self.label} is a Git LFS pointer, not the data. "
                "Run `git lfs pull` in its repository, or download the file itself."
            )
        if self.first_bytes.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise WhywaitError(f"{self.label} is UTF-16 text. Save it as UTF-8.")

    def path(self) -> Path:
        """A plain file with the content, which lasts while the source is open."""
        self.check()
        self.used = True
        if not isinstance(self._content, Path):
            with _reading(self.label):
                self._content = _unpack(self._content, self._scratch)
        return self._content

    def open(self) -> BinaryIO:
        return self.path().open("rb")

    def text(self) -> str:
        try:
            return self.path().read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise WhywaitError(
                f"{self.label}, line {line}: not UTF-8 text. Save the file as UTF-8."
            ) from None


class Source:
    """The files of a path, shallowest first and then by name. Use it in a `with` block.

    With `only`, an archive is read no further than it takes to find members with those path endings.
    """

    def __init__(self, path: Path, *more: Path, only: Collection[str] = ()) -> None:
        self.path = path
        self._only = only
        with ExitStack() as self._stack:
            self._scratch = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="whywait-")))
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

    def find(
        self, name: str, matches: Callable[[SourceFile], bool], beside: SourceFile | None = None
    ) -> SourceFile | None:
        """The file of that name, even if it is unusable, or else the first whose content matches."""
        files = [file for file in self.files if beside is None or file.folder == beside.folder]
        return next((file for file in files if file.name == name), None) or next(filter(matches, files), None)

    def require(self, name: str, matches: Callable[[SourceFile], bool]) -> SourceFile:
        if file := self.find(name, matches):
            return file
        raise WhywaitError(f"{self.path} has no {name}. Give a folder or an archive that holds it.")

    def _expand(self, path: Path) -> list[SourceFile]:
        label = path.as_posix()
        with _reading(label):
            with path.open("rb") as stream:
                magic = stream.read(4)
            if magic == b"PK\x03\x04" and path.suffix.lower() not in (".xlsx", ".ods", ".docx"):
                return self._zip_members(path)
            if _is_tar(path):
                return self._tar_members(path)
        if magic.startswith(b"\x1f\x8b"):
            unzipped = cast(Opener, partial(gzip.open, path))
            return [SourceFile(label, path.name.removesuffix(".gz"), unzipped, self._scratch)]
        return [SourceFile(label, path.name, path, self._scratch)]

    def _zip_members(self, path: Path) -> list[SourceFile]:
        archive = self._stack.enter_context(zipfile.ZipFile(path))
        members = [m for m in archive.infolist() if not m.is_dir() and self._wanted(m.filename)]
        if any(member.flag_bits & 1 for member in members):
            raise WhywaitError(f"{path} needs a password. Unpack it, and give the folder.")
        return [self._member(path, m.filename, partial(archive.open, m)) for m in members]

    def _tar_members(self, path: Path) -> list[SourceFile]:
        archive = self._stack.enter_context(tarfile.open(path))  # noqa: SIM115
        files = []
        for member in archive:
            if member.isfile() and self._wanted(member.name):
                opener = cast(Opener, partial(archive.extractfile, member))
                keep = bool(self._only) or member.size <= KEEP_IN_PASSING_BYTES
                files.append(
                    self._member(path, member.name, _unpack(opener, self._scratch) if keep else opener)
                )
                if len(files) == len(self._only):
                    break
        return files

    def _member(self, archive: Path, member: str, content: Path | Opener) -> SourceFile:
        inner = PurePosixPath(member)
        return SourceFile(f"{archive.as_posix()}/{inner}", inner.name, content, self._scratch)

    def _wanted(self, member: str) -> bool:
        if self._only:
            return any(f"/{member}".endswith(f"/{ending}") for ending in self._only)
        return not any(_is_litter(part) for part in PurePosixPath(member).parts)


def choose_cluster(clusters: Sequence[tuple[str, SourceFile]], wanted: str | None) -> SourceFile:
    """One file, where a source has one for each of several clusters."""
    chosen = [
        file for name, file in clusters if len(clusters) == 1 or name.lower() == (wanted or name).lower()
    ]
    if len(chosen) == 1:
        return chosen[0]
    names = sorted({name for name, _ in clusters})
    remedy = (
        f"Choose with --cluster: {', '.join(names)}."
        if len(names) == len(clusters)
        else "Give a path that holds one."
    )
    raise WhywaitError(f"{clusters[0][1].label} is one of {len(clusters)} job logs in this source. {remedy}")


def _walk(path: Path) -> list[Path]:
    if not path.exists():
        raise WhywaitError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        if not path.is_file():
            raise WhywaitError(f"{path} is a pipe or a device. Save its content to a file, and give that.")
        return [path]
    with _reading(str(path)):
        entries = sorted(entry for entry in path.iterdir() if not _is_litter(entry.name))
    kept = [entry for entry in entries if entry.is_file() or (entry.is_dir() and not entry.is_symlink())]
    return [file for entry in kept for file in _walk(entry)]


def _is_litter(name: str) -> bool:
    return name != ".." and name.startswith((".", "__MACOSX", "~$"))


def _is_tar(path: Path) -> bool:
    named_so = path.name.lower().endswith((".tar", ".tar.gz", ".tgz"))
    if tarfile.is_tarfile(path):
        return True
    with path.open("rb") as stream:
        if named_so and stream.read(2) == b"\x1f\x8b":
            raise tarfile.ReadError("no whole member in it")
    return False


def _unpack(opener: Opener, scratch: Path) -> Path:
    # The member's own name plays no part, so nothing can land outside the scratch folder.
    with opener() as stream, tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy:
        shutil.copyfileobj(stream, copy, 1024 * 1024)
    return Path(copy.name)


@contextmanager
def _reading(label: str) -> Iterator[None]:
    try:
        yield
    except (
        EOFError,
        tarfile.TarError,
        zipfile.BadZipFile,
        gzip.BadGzipFile,
        zlib.error,
        lzma.LZMAError,
    ) as error:
        raise WhywaitError(f"{label} is cut off or damaged ({error}). Download or copy it again.") from None
    except NotImplementedError as error:
        raise WhywaitError(
            f"{label} cannot be unpacked here ({error}). Unpack it, and give the folder."
        ) from None
    except OSError as error:
        raise WhywaitError(
            f"{label} cannot be read ({error.strerror or error}). Check its permissions, "
            "and the free space in TMPDIR."
        ) from None
