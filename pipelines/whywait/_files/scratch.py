"""Temporary folders, which may hold a site's names, and so are removed even if the process ends abruptly."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_folders: set[str] = set()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="whywait-") as folder:
        _folders.add(folder)
        try:
            yield Path(folder)
        finally:
            _folders.discard(folder)


def remove_scratch() -> None:
    for folder in _folders.copy():
        shutil.rmtree(folder, ignore_errors=True)
