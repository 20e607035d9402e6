"""What one export is, from its first and last lines, without reading its jobs."""

from dataclasses import dataclass

from whywait._errors import WhywaitError
from whywait._readers.file import HEAD_BYTES, SourceFile

_SEPARATORS = (b"|", b"\t", b";", b",")


@dataclass(frozen=True)
class Description:
    format: str
    has_jobs: bool  # else it only describes the site: nodes, limits, downtime or configuration
    cluster: str | None = None  # where it names exactly one


def check_ending(file: SourceFile) -> None:
    """Refuse a file that stops in the middle of a row, of its JSON or of its Parquet."""
    with file.open() as stream:
        stream.seek(max(0, file.path().stat().st_size - HEAD_BYTES))
        tail = stream.read()
    if file.first_bytes.startswith(b"PAR1"):
        is_whole = tail.endswith(b"PAR1")
    elif file.head.lstrip().startswith(("{", "[")):
        is_whole = _closes_json(file.first_bytes, tail.rstrip())
    else:
        is_whole = tail.endswith((b"\n", b"\r")) or _ends_in_whole_row(file.first_bytes, tail)
    if not is_whole:
        raise WhywaitError(f"{file.label} is cut off before its end. Export or copy it again.")


def _closes_json(head: bytes, tail: bytes) -> bool:
    """In indented JSON only the outermost bracket stands at the start of a line."""
    is_indented = head.partition(b"\n")[0].removeprefix(b"\xef\xbb\xbf").rstrip() in (b"{", b"[")
    return tail.endswith((b"\n}", b"\n]") if is_indented else (b"}", b"]"))


def _ends_in_whole_row(head: bytes, tail: bytes) -> bool:
    """Editors leave out the last line break, so that alone is no sign."""
    *above, last = tail.splitlines()
    rows = [*head.splitlines()[:1], *filter(None, above[1:])]
    fewest, separator = max((min(row.count(mark) for row in rows), mark) for mark in _SEPARATORS)
    return last.count(separator) >= fewest
