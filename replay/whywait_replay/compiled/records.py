"""Typed records, declared as classes and stored as rows of numpy arrays."""

from functools import cache
from typing import Annotated, Any, Protocol, TypeVar, cast, get_type_hints, overload

import numpy as np
from numpy.typing import NDArray

Index = Annotated[int, np.int32]  # a row of another table, or NONE
Code = Annotated[int, np.int8]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

NONE = -1
NEVER = 1 << 60  # later than any time, with room to add to it
PLENTY = 1 << 44  # more than any amount, with room to sum it over nodes
MIB_PER_GB = 1024
ROWS_IN_CACHE = 2048
GPU = 1000  # GPUs and CPUs are counted in thousandths, memory in MiB

Row = TypeVar("Row")
Row_co = TypeVar("Row_co", covariant=True)


class Table(Protocol[Row_co]):
    """An array of records. Compiled code reads rows; set-up code reads whole columns."""

    @overload
    def __getitem__(self, key: int) -> Row_co: ...
    @overload
    def __getitem__(self, key: str) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, key: slice | NDArray[Any]) -> "Table[Row_co]": ...
    def __setitem__(self, key: Any, value: Any) -> None: ...
    def __len__(self) -> int: ...
    def copy(self) -> "Table[Row_co]": ...


def _field(name: str) -> property:
    return property(lambda row: row[name].item(), lambda row, value: row.__setitem__(name, value))


@cache
def _layout(record: Any) -> np.dtype[Any]:
    hints = get_type_hints(record, include_extras=True)
    fields = [(name, np.dtype(getattr(hint, "__metadata__", [hint])[0])) for name, hint in hints.items()]
    widest_first = sorted(fields, key=lambda field: -field[1].itemsize)  # padding costs up to 13%
    row = type(record.__name__, (np.void,), {name: _field(name) for name in hints})  # for Python
    return np.dtype((row, np.dtype(widest_first, align=True)))


def blank(record: type[Row], rows: int) -> Table[Row]:
    """A table of zeros. Its memory is claimed only as rows are written, so spare room is free."""
    return cast("Table[Row]", np.zeros(rows, _layout(cast(Any, record))))


def copied(rows: Table[Row]) -> Table[Row]:
    """As bytes, since numpy's own copy of records goes field by field, which adds 20% to 29% to a replay."""
    given = cast(Any, rows)
    return given.view(np.uint8).copy().view(given.dtype)


def enlarged(rows: Table[Row], filled: int) -> Table[Row]:
    """If it is more than half full, a table with the same rows and four times as much room."""
    if len(rows) >= 2 * filled:
        return rows
    given = cast(Any, rows)
    made = np.zeros(4 * filled, given.dtype)
    made[:filled].view(np.uint8)[:] = given[:filled].view(np.uint8)
    return cast("Table[Row]", made)


def table(record: type[Row], rows: int, **columns: Any) -> Table[Row]:
    """A table with these columns; the others hold the class's default, else zero."""
    defaults = {name: vars(record)[name] for name in record.__annotations__ if name in vars(record)}
    made = blank(record, rows)
    given = {name: np.asarray(values) for name, values in (defaults | columns).items()}
    for first in range(0, rows, ROWS_IN_CACHE):  # whole columns add 21% to a million jobs' replay
        part = slice(first, first + ROWS_IN_CACHE)
        for name, values in given.items():
            made[name][part] = values[part] if values.ndim else values
    return made


def single(record: type[Row], **fields: Any) -> Row:
    """One record, which compiled code can change in place."""
    return table(record, 1, **fields)[0]


class Size:
    """How many rows of a table are in use."""

    size: int


class OutOfRoomError(Exception):
    """An output table is full. Compiled code cannot allocate, so the caller tries again with more room."""
