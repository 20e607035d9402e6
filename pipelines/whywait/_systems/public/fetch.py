"""Getting a public trace's files into the raw folder, whole and checked."""

import hashlib
import logging
import os
from dataclasses import replace
from pathlib import Path

import requests
from rich.console import Console
from rich.progress import DownloadColumn, Progress, TransferSpeedColumn

from whywait._errors import WhywaitError
from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._files.source import Source
from whywait._model.trace import Trace
from whywait._systems.public.catalog import CATALOG, Download
from whywait._systems.public.totals import check_totals
from whywait._systems.reading import read_files

log = logging.getLogger("whywait")

TIMEOUTS_S = (15, 60)  # to connect, and between blocks


def read_public(name: str, raw_folder: Path, options: ReadOptions | None = None) -> Trace:
    """First download into `raw_folder` whatever is not there yet."""
    public, options = CATALOG[name], options or ReadOptions()
    paths = [fetch(download, raw_folder) for download in public.downloads]
    with Source(*paths, only=public.members) as source:
        trace = read_files(source, options.name or public.name, replace(options, format=public.format))
    return check_totals(trace, public.totals, own_nodes=options.nodes is not None)


def fetch(download: Download, folder: Path) -> Path:
    """The file's path. It appears under its name only once it is whole."""
    path = folder / download.file_name
    if path.exists():
        _verify(download, path, f"{path}", f"Delete it to have it downloaded from {download.url}.")
        return path
    by_hand = f"Download {download.url} by other means, and save it as {path}."
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _save(download, partial)
        _verify(
            download, partial, f"The download of {download.file_name}", f"Try again. If that fails: {by_hand}"
        )
        partial.replace(path)
    except requests.HTTPError as error:
        raise WhywaitError(
            f"The publisher refused the download (HTTP {error.response.status_code}). {by_hand}"
        ) from None
    except requests.RequestException:
        raise WhywaitError(f"The publisher cannot be reached, or the connection broke. {by_hand}") from None
    except OSError as error:
        raise WhywaitError(
            f"{path} cannot be written ({error.strerror}). Check permissions and free space."
        ) from None
    finally:
        if partial.exists():
            partial.unlink()
    return path


def _save(download: Download, path: Path) -> None:
    columns = (*Progress.get_default_columns(), DownloadColumn(), TransferSpeedColumn())
    with requests.get(download.url, stream=True, timeout=TIMEOUTS_S) as response:
        response.raise_for_status()
        size = None if "Content-Encoding" in response.headers else response.headers.get("Content-Length")
        with (
            Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar,
            path.open("wb") as file,
        ):
            task = bar.add_task(download.file_name, total=int(size) if size else None)
            for block in response.iter_content(1024 * 1024):
                bar.advance(task, file.write(block))


def _verify(download: Download, path: Path, label: str, remedy: str) -> None:
    SourceFile(label, path.name, path, scratch=Path(os.devnull)).check()  # it unpacks nothing
    with path.open("rb") as file:
        actual = hashlib.file_digest(file, "sha256").hexdigest()
    if download.sha256 in (None, actual):
        return
    problem = f"{label} has SHA-256 {actual}, not {download.sha256}"
    if download.binding:
        raise WhywaitError(f"{problem}, so it is cut off or another file. {remedy}")
    log.warning("%s. The publisher gives no checksum, so it is read all the same.", problem)
