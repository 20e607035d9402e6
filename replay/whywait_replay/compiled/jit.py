"""The two decorators that compile the kernel."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from platformdirs import user_cache_dir

from whywait_replay.compiled.inner import InnerFunction, WholeProgramCompiler
from whywait_replay.version import NOT_COMPILED, source_hash

Function = TypeVar("Function", bound=Callable[..., Any])

# The pointers of `rows.py` count no references, so numba must not either. Hence nothing can allocate.
_OPTIONS = {"nopython": True, "_nrt": False, "no_cfunc_wrapper": True}  # The wrapper is 5% of compiling.
_USER = os.geteuid() if os.name == "posix" else 0
_loaded: dict[Any, Any] = {}


def compiled(function: Function) -> Function:
    """Compile into whichever entry point calls it. Called from Python, it runs as Python."""
    return cast(Function, InnerFunction(function, _OPTIONS))


def entry_point(function: Function) -> Function:
    """Compile for calls from Python, and cache the machine code."""
    folder, numbas_own = cache_folder(), numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder or "")
    try:
        jit = numba.jit(cache=bool(folder), nogil=True, pipeline_class=WholeProgramCompiler, **_OPTIONS)
        return cast(Function, jit(function))
    finally:
        numba.config.CACHE_DIR = numbas_own


@cache
def cache_folder() -> Path | None:
    """In the user's cache, or else among the temporary files. Without one, each process compiles."""
    # numba checks only the caller's file for changes, so each version of the source gets its own folder.
    name = source_hash(without=NOT_COMPILED)
    with suppress(OSError, RuntimeError):  # The latter is for a user without a home.
        return _private(Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir("whywait"), name))
    with suppress(OSError):
        return _private(Path(tempfile.gettempdir(), f"whywait-{_USER}-{name}"))
    return None


def _private(folder: Path) -> Path:
    """What is in it gets executed, so this user must be able to write to it, and nobody else."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = folder.lstat()
    if os.name == "posix" and (found.st_uid != _USER or found.st_mode & (stat.S_IWGRP | stat.S_IWOTH)):
        raise PermissionError(folder)
    tempfile.TemporaryFile(dir=folder).close()
    return folder


def is_cached(function: Any) -> bool:
    return bool(function.overloads or function._cache._cache_file._load_index())


def _fingerprint(value: Any) -> Any:
    """All that decides a value's numba type. Asking numba adds 27% to a replay of 24,000 jobs."""
    if isinstance(value, tuple):
        return type(value), *map(_fingerprint, value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.c_contiguous, value.flags.behaved
    return getattr(value, "dtype", type(value))


def loaded(function: Function, *arguments: Any) -> Function:
    """An entry point's machine code for arguments like these, so that a call pays for nothing else."""
    if numba.config.DISABLE_JIT:
        return function
    key = function, _fingerprint(arguments)
    if key not in _loaded:
        _loaded[key] = cast(Any, function).compile(tuple(map(numba.typeof, arguments)))
    return cast(Function, _loaded[key])
