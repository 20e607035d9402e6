"""Tar, zip and compressed files. A member's name never decides where it is unpacked."""

import bz2
import gzip
import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

from whywait._errors import WhywaitError
from whywait._files import limits

Opener = Callable[[], IO[bytes]]

BLOCK_BYTES = 256 * 1024
UNPACK_IT = "Unpack it, and give the folder."

_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\0": lzma.open}
# A zip's other methods decompress a whole block at once, however large it turns out.
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


class Allowance:
    """How much one file on disk may still unpack to."""

    def __init__(self, label: str, packed_bytes: int) -> None:
        self._label = label
        in_proportion = limits.FREE_UNPACKED_BYTES + limits.MOST_UNPACKED_RATIO * packed_bytes
        self._most = self._left = min(in_proportion, limits.MOST_UNPACKED_BYTES)

    def spend(
        self, size: int, remedy: str = f"Check that it is the right file. If it is: {UNPACK_IT}"
    ) -> None:
        self._left -= size
        if self._left < 0:
            raise WhywaitError(
                f"{self._label} unpacks to more than {self._most // limits.MB:,} MB, "
                f"the limit for a file of its size. {remedy}"
            )


def is_tar(first_bytes: bytes) -> bool:
    return first_bytes[257:263] in (b"ustar\0", b"ustar ")


def is_zip(first_bytes: bytes, name: str) -> bool:
    documents = (".xlsx", ".xlsm", ".ods", ".docx")
    return first_bytes.startswith(b"PK\x03\x04") and not name.lower().endswith(documents)


def decompressor(first_bytes: bytes) -> Callable[[Path], IO[bytes]] | None:
    return next((opens for magic, opens in _DECOMPRESSORS.items() if first_bytes.startswith(magic)), None)


def zip_members(
    path: Path, wanted: Callable[[str], bool], allowance: Allowance, stack: ExitStack
) -> Iterator[tuple[str, int, Opener]]:
    """Each wanted file's name, size and content."""
    archive = stack.enter_context(zipfile.ZipFile(path))
    _check_count(path, len(archive.infolist()))
    members = [m for m in archive.infolist() if not m.filename.endswith("/") and wanted(m.filename)]
    allowance.spend(sum(member.file_size for member in members))
    for member in members:
        if member.flag_bits & 1:
            raise WhywaitError(f"{path} needs a password. {UNPACK_IT}")
        if member.compress_type not in _ZIP_METHODS:
            raise WhywaitError(f"{path} is not compressed in zip's usual way. {UNPACK_IT}")
        yield member.filename, member.file_size, partial(archive.open, member)


def tar_members(
    path: Path, content: Opener, wanted: Callable[[str], bool], allowance: Allowance, stack: ExitStack
) -> Iterator[tuple[str, int, Opener]]:
    """As `zip_members`, reading no further than is asked. Links are passed over."""
    stream = _InBlocks(stack.enter_context(content()))
    archive = stack.enter_context(tarfile.open(fileobj=cast(IO[bytes], stream), mode="r:"))  # noqa: SIM115
    header_at = 0
    for count, member in enumerate(archive, start=1):
        _check_count(path, count)
        allowance.spend(
            member.offset_data - header_at + max(member.size, archive.offset - member.offset_data)
        )
        header_at = archive.offset
        if member.isfile() and wanted(member.name):
            yield member.name, member.size, cast(Opener, partial(archive.extractfile, member))
    # tarfile takes a header that is missing or garbled for the end, which is marked by a block of zeros.
    if stream.last_read != bytes(tarfile.BLOCKSIZE):
        raise tarfile.TarError("the mark of its end is missing")


def unpack(content: Opener, scratch: Path, allowance: Allowance | None) -> Path:
    """Without an allowance, its size has been charged already."""
    with content() as stream, tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy:
        while block := stream.read(BLOCK_BYTES):
            if allowance:
                allowance.spend(len(block))
            copy.write(block)
    return Path(copy.name)


@contextmanager
def reading(label: str) -> Iterator[None]:
    """Turns the failures of files and of the libraries that unpack them into messages."""
    damaged = "{} is cut off or damaged ({}). Download or copy it again."
    try:
        yield
    except NotImplementedError as error:
        raise WhywaitError(f"{label} cannot be unpacked here ({error}). {UNPACK_IT}") from None
    except (EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise WhywaitError(damaged.format(label, error)) from None
    except (ValueError, IndexError, OverflowError, RecursionError):  # what a garbled header does to them
        raise WhywaitError(damaged.format(label, "a member's header is garbled")) from None
    except OSError as error:
        if error.errno is None:  # gzip and bz2 report bad data so
            raise WhywaitError(damaged.format(label, error)) from None
        raise WhywaitError(
            f"{label} cannot be read ({error.strerror}). Check its permissions, and the free space in TMPDIR."
        ) from None


def _check_count(path: Path, members: int) -> None:
    if members > limits.MOST_MEMBERS:
        raise WhywaitError(f"{path} has more than {limits.MOST_MEMBERS:,} members. {UNPACK_IT}")


class _InBlocks:
    """tarfile reads a member's extended header in one piece, however long it claims to be."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.seek, self.tell, self.seekable = stream, stream.seek, stream.tell, stream.seekable
        self.last_read = b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= BLOCK_BYTES:
            raise tarfile.TarError("a member's header is impossibly long")
        self.last_read = self._stream.read(size)
        return self.last_read
