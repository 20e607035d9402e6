"""Loading a user's Python file, and the modules beside it that it imports."""

import ast
import builtins
import hashlib
import sys
from functools import partial
from pathlib import Path
from threading import RLock
from types import ModuleType
from typing import Any

from whywait._errors import WhywaitError

USERS_MODULE = "whywait_user_"

Sources = dict[Path, bytes]

_loading = RLock()


def load(file: Path) -> tuple[ModuleType, str]:
    """Also gives a digest of the file and of all that it imports from its folder."""
    sources = _with_imports(file, {})
    digest = hashlib.sha256(b"\0".join(sources.values())).hexdigest()[:12]
    return _module(file, sources, digest), digest


def is_users(module: ModuleType) -> bool:
    return module.__name__.startswith(USERS_MODULE)


def _with_imports(file: Path, sources: Sources) -> Sources:
    sources[file] = file.read_bytes()
    try:
        statements = list(ast.walk(ast.parse(sources[file], file)))
    except (SyntaxError, ValueError) as error:
        raise _failed(file, error) from error
    names = [alias.name for each in statements if isinstance(each, ast.Import) for alias in each.names]
    names += [each.module for each in statements if isinstance(each, ast.ImportFrom) and each.module]
    for beside in (file.with_name(f"{name}.py") for name in names):
        if beside not in sources and beside.is_file():
            _with_imports(beside, sources)
    return sources


def _module(file: Path, sources: Sources, digest: str) -> ModuleType:
    """Run the very bytes that were hashed: an import could take older code from a .pyc file."""
    name = f"{USERS_MODULE}{digest}_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    with _loading:
        if name not in sys.modules:
            module = sys.modules[name] = ModuleType(name)
            # An `import` of its own leaves sys.path alone, and lets two folders each have a `model.py`.
            own = vars(builtins) | {"__import__": partial(_import, file, sources, digest)}
            vars(module).update(__file__=str(file), __builtins__=own)
            try:
                exec(compile(sources[file], file, "exec"), vars(module))
            except BaseException as error:
                del sys.modules[name]
                if isinstance(error, WhywaitError) or not isinstance(error, Exception):
                    raise
                raise _failed(file, error) from error
        return sys.modules[name]


def _import(importer: Path, sources: Sources, digest: str, name: str, *rest: Any, **named: Any) -> ModuleType:
    beside = importer.with_name(f"{name}.py")
    if beside in sources and beside != importer:
        return _module(beside, sources, digest)
    return builtins.__import__(name, *rest, **named)


def _failed(file: Path, error: Exception) -> WhywaitError:
    return WhywaitError(f"{file} raised {type(error).__name__} as it was loaded: {error}")
