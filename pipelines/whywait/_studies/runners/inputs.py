"""What a worker is sent once, and pickles of tasks that only point into it.

Advice on the demo sends 2.4 MB in this way. With plain pickles it would send 150 MB, or 54 MB if each map's
function went only once.
"""

import io
import pickle
import sys
from collections.abc import Sequence
from dataclasses import fields
from inspect import isfunction
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._policies.functions import ROLES, Function, adopt, function_of
from whywait._policies.modules import USERS_MODULE
from whywait_replay.workload import Workload


class StudyInputs:
    def __init__(self, contents: list[object], functions: dict[str, Function]) -> None:
        self.contents, self.functions = contents, functions
        self._places = {id(thing): place for place, thing in enumerate(contents)}

    @classmethod
    def of(cls, workloads: Sequence[Workload], policies: Sequence[Policy]) -> "StudyInputs":
        """It holds a workload's fields, so that a variant of it brings along only those that differ."""
        functions = {
            str(role.reference_in(policy)): function
            for policy in policies
            for role in ROLES
            if (function := function_of(policy, role))
        }
        return cls([getattr(each, field.name) for each in workloads for field in fields(each)], functions)

    def packed(self) -> bytes:
        """Users' files go as their code and the values that it uses, since a worker cannot read them."""
        for name, module in list(sys.modules.items()):
            if name.startswith(USERS_MODULE):
                cloudpickle.register_pickle_by_value(module)
        try:
            return cloudpickle.dumps((self.contents, self.functions))
        except (pickle.PicklingError, TypeError) as error:
            raise WhywaitError(
                f"A policy's function cannot be sent to Dask's workers: {error}. "
                "Keep that object out of the function's global variables, or leave out --dask."
            ) from None

    @classmethod
    def unpacked(cls, packed: bytes) -> "StudyInputs":
        try:
            inputs = cls(*pickle.loads(packed))
        except ImportError as error:
            raise WhywaitError(
                f"A policy's function needs {error.name}, which a Dask worker lacks. "
                "Install it on the workers, or put it beside the function's file and import it at the top."
            ) from None
        for reference, function in inputs.functions.items():
            _name_its_file(getattr(function, "py_func", function), reference.rpartition(":")[0])
        adopt(inputs.functions)
        return inputs

    def dumps(self, thing: object) -> bytes:
        stream = io.BytesIO()
        pickler = _Pickler(stream)
        pickler.places = self._places
        pickler.dump(thing)
        return stream.getvalue()

    def loads(self, pickled: bytes) -> Any:
        unpickler = _Unpickler(io.BytesIO(pickled))
        unpickler.contents = self.contents
        return unpickler.load()


def _name_its_file(function: Function, file: str) -> None:
    """cloudpickle leaves the name out, and messages about a user's function give it."""
    if isfunction(function) and (function.__module__ or "").startswith(USERS_MODULE):
        function.__code__ = function.__code__.replace(co_filename=file)


class _Pickler(pickle.Pickler):
    places: dict[int, int]

    def persistent_id(self, thing: object) -> int | None:
        return self.places.get(id(thing))


class _Unpickler(pickle.Unpickler):
    contents: list[object]

    def persistent_load(self, place: int) -> object:
        return self.contents[place]
