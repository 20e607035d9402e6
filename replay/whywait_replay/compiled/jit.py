"""The two decorators that compile the kernel."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs

from whywait_replay.compiled.inner import InnerFunction, WholeProgramCompiler
from whywait_replay.version import NOT_COMPILED, source_hash

Function = TypeVar("Function", bound=Callable[..., Any])

# Reference counting makes a nested call a hundred times dearer. Without it, nothing can allocate.
_OPTIONS = {"nopython": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_loaded: dict[Any, Any] = {}


def compiled(function: Function) -> Function:
    """Compile into whichever entry point calls it. Called from Python, it runs as Python."""
    return cast(Function, InnerFunction(function, _OPTIONS))


def entry_point(function: Function) -> Function:
    """Compile for calls from Python, and cache the machine code."""
    # numba checks only the caller's file for changes, so each version of the source gets its own folder.
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("whywait")
    shared_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(Path(root) / source_hash(without=NOT_COMPILED))
    try:
        return cast(
            Function,
            numba.jit(cache=True, nogil=True, pipeline_class=WholeProgramCompiler, **_OPTIONS)(function),
        )
    finally:
        numba.config.CACHE_DIR = shared_folder


def is_cached(function: Any) -> bool:
    return bool(function.overloads or function._cache._cache_file._load_index())


def _fingerprint(value: Any) -> Any:
    """All that decides a value's numba type, at a small part of the cost of asking numba."""
    if isinstance(value, tuple):
        return type(value), *map(_fingerprint, value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.c_contiguous, value.flags.behaved
    return getattr(value, "dtype", type(value))


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Compiling makes millions of objects, and looking for garbage among them is slow."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def loaded(function: Function, *arguments: Any) -> Function:
    """An entry point's machine code for arguments like these, so that a call pays for nothing else."""
    if numba.config.DISABLE_JIT:
        return function
    key = function, _fingerprint(arguments)
    if key not in _loaded:
        with _without_collecting():
            _loaded[key] = cast(Any, function).compile(tuple(map(numba.typeof, arguments)))
    return cast(Function, _loaded[key])
