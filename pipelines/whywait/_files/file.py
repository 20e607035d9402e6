"""One file of a source: its first bytes at once, and its content on demand."""

import codecs
import hashlib
import io
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from whywait._errors import WhywaitError
from whywait._files import archives, limits
from whywait._files.archives import Allowance, Opener, reading
from whywait._progress import doing

HEAD_BYTES = 64 * 1024
ESCAPED = "backslashreplace"  # as \xe9, so that names which differ in an odd byte stay apart
IF_CUT_OFF = "Export or copy it again. If it is whole, end it with a line break."
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"  # also the wrapping of a workbook that has a password
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')


class SourceFile:
    """One file, wherever it lies. `name` is its bare name, and `label` says where it is, for messages.

    A workbook's sheet is a CSV file with a name such as `jobs.xlsx[March]`.
    """

    def __init__(
        self, label: str, name: str, content: Path | Opener, scratch: Path, allowance: Allowance | None = None
    ) -> None:
        # A file's name need not be valid text, but what is stored about it must be.
        self.label, self.name = (text.encode(errors="replace").decode() for text in (label, name))
        self.used = False
        self.problem = ""  # why it was passed over, if its owner should know
        self.sheet = ""  # its title, if it is a workbook's
        self.workbook: SourceFile | None = None  # whose sheet it is
        self.last_row_left_out = False  # as it may be cut off
        self.is_whole = False  # its reader has found so, whatever its last line
        self.odd_bytes = "strict"  # what becomes of bytes that are not UTF-8, as `errors` of a codec
        self._was_packed = not isinstance(content, Path) or content.parent == scratch
        self._content, self._scratch, self._allowance = content, scratch, allowance
        with reading(self.label), self.opener() as stream:
            self.first_bytes = stream.read(HEAD_BYTES)
        if len(self.first_bytes) < HEAD_BYTES and self._was_packed:
            self._content = partial(io.BytesIO, self.first_bytes)
        self.head = self.first_bytes.decode("utf-8-sig", errors="replace")

    @property
    def opener(self) -> Opener:
        content = self._content
        return (lambda: content.open("rb")) if isinstance(content, Path) else content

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
        start = self.first_bytes
        if not self.head.strip():
            raise WhywaitError(f"{self.label} is empty. Export or download it again.")
        if self.head.startswith("version https://git-lfs"):
            raise WhywaitError(
                f"{self.label} is a Git LFS pointer, not the data. "
                "Run `git lfs pull` in its repository, or download the file itself."
            )
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise WhywaitError(f"{self.label} is UTF-16 text. Save it as UTF-8.")
        if start.startswith(_OLD_OFFICE) or (start.startswith(b"PK") and self.name.lower().endswith(".ods")):
            raise WhywaitError(
                f"{self.label} is in a form that whywait does not read, such as .xls or .ods, or needs a "
                "password. Save it as .xlsx without a password, or as CSV."
            )
        is_packed = (
            archives.is_tar(start) or archives.is_zip(start, self.name) or archives.decompressor(start)
        )
        if is_packed and self._was_packed:
            raise WhywaitError(f"{self.label} is an archive inside another. {archives.UNPACK_IT}")

    def unpack(self) -> Path:
        if not isinstance(self._content, Path):
            with reading(self.label):
                self._content = archives.unpack(self._content, self._scratch, self._allowance)
        return self._content

    def path(self) -> Path:
        """A plain file with the content, which lasts while the source is open."""
        self.check()
        self.used = True
        return self.unpack()

    def open(self) -> BinaryIO:
        return self.path().open("rb")

    def sha256(self) -> str:
        with reading(self.label), self.opener() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]

    def blocks(self) -> Iterator[bytes]:
        """The content of a file that should consist of lines of UTF-8."""
        decoder, lines = codecs.getincrementaldecoder("utf-8")(self.odd_bytes), 1
        with self.open() as stream, doing(self.name) as step:
            size, read = max(1, self.path().stat().st_size), 0
            step.follow(lambda: read / size)
            try:
                while block := stream.read(limits.LONGEST_LINE_BYTES):
                    if len(block) == limits.LONGEST_LINE_BYTES and b"\n" not in block and b"\r" not in block:
                        raise WhywaitError(
                            f"{self.label} has a line of more than {limits.LONGEST_LINE_BYTES:,} bytes. "
                            "Check that it is the right file, with a line for each row."
                        )
                    decoder.decode(block)
                    lines += block.count(b"\n")
                    yield block
                    read += len(block)
                decoder.decode(b"", final=True)
            except UnicodeDecodeError as error:
                raise _not_utf8(self.label, error, lines) from None

    def check_lines(self) -> None:
        for _ in self.blocks():
            pass

    def ends_mid_line(self) -> bool:
        """Parquet and JSON show by themselves where they end."""
        if self.is_whole or self.first_bytes.startswith(b"PAR1") or _JSON.match(self.head):
            return False
        with self.open() as stream:
            stream.seek(max(0, stream.seek(0, io.SEEK_END) - HEAD_BYTES))
            return bool(re.split(rb"[\r\n]", stream.read())[-1].strip(b" \x1a"))

    def require_whole(self) -> None:
        if self.ends_mid_line():
            raise WhywaitError(f"{self.label} stops in the middle of a line, so it is cut off. {IF_CUT_OFF}")

    def text(self) -> str:
        if self.path().stat().st_size > limits.MOST_WHOLE_BYTES:
            raise WhywaitError(
                f"{self.label} is larger than {limits.MOST_WHOLE_BYTES // limits.GB} GB, and has to be read "
                "in one piece. Export shorter periods into one folder."
            )
        with self.open() as stream:
            return _decoded(stream, self.label, self.odd_bytes)


def configuration_text(path: Path) -> str:
    """A policy file or a scheduler's configuration, which may also come through a pipe."""
    try:
        with path.open("rb") as stream:
            content = stream.read(limits.MOST_CONFIGURATION_BYTES + 1)
    except OSError as error:
        raise WhywaitError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    if len(content) > limits.MOST_CONFIGURATION_BYTES:
        raise WhywaitError(
            f"{path} is larger than {limits.MOST_CONFIGURATION_BYTES // limits.MB} MB. "
            "Name a file that holds only settings, or the folder of a large dump."
        )
    # A comment may be in any encoding. What holds a zero byte is UTF-16, or no text at all.
    return _decoded(io.BytesIO(content), str(path), "strict" if b"\0" in content else ESCAPED)


def _decoded(stream: BinaryIO, label: str, odd_bytes: str) -> str:
    try:
        with io.TextIOWrapper(stream, encoding="utf-8-sig", errors=odd_bytes) as text:
            return text.read()
    except UnicodeDecodeError as error:
        raise _not_utf8(label, error) from None


def _not_utf8(label: str, error: UnicodeDecodeError, first_line: int = 1) -> WhywaitError:
    line = first_line + error.object.count(b"\n", 0, error.start)
    place = f"{label}, line {line}"
    if error.reason == "unexpected end of data":
        return WhywaitError(f"{place}: it is cut off in the middle of a character. Export or copy it again.")
    return WhywaitError(f"{place}: not UTF-8 text. Save the file as UTF-8.")


def printable(text: str) -> str:
    """A file's name may hold line breaks, terminal codes, or bytes that are no text at all."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
