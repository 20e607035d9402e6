"""Typed records, declared as classes and stored as rows of numpy arrays."""

from typing import Annotated, Any, Protocol, TypeVar, get_type_hints, overload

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


class _Row(np.record):
    """A row as Python sees it. Its fields win over numpy's attributes, such as `size` and `shape`."""

    def __getattribute__(self, name: str) -> Any:
        if name in super().__getattribute__("dtype").fields:
            return self[name].item()
        return super().__getattribute__(name)


def _layout(record: type) -> np.dtype[Any]:
    hints = get_type_hints(record, include_extras=True)
    fields = [(name, np.dtype(getattr(hint, "__metadata__", [hint])[0])) for name, hint in hints.items()]
    widest_first = sorted(fields, key=lambda field: -field[1].itemsize)  # leaves no padding
    return np.dtype((_Row, np.dtype(widest_first, align=True)))


_layouts: dict[type, np.dtype[Any]] = {}


def blank(record: type[Row], rows: int) -> Table[Row]:
    """A table of zeros. Its memory is claimed only as rows are written, so spare room is free."""
    if record not in _layouts:
        _layouts[record] = _layout(record)
    zeros: Any = np.zeros(rows, _layouts[record])
    return zeros


def table(record: type[Row], rows: int, **columns: Any) -> Table[Row]:
    """A table with these columns; the others hold the class's default, else zero."""
    defaults = {name: vars(record)[name] for name in record.__annotations__ if name in vars(record)}
    made = blank(record, rows)
    for name, values in (defaults | columns).items():
        made[name] = values
    return made


def single(record: type[Row], **fields: Any) -> Row:
    """One record, which compiled code can change in place."""
    return table(record, 1, **fields)[0]


class OutOfRoomError(Exception):
    """An output table is full. Compiled code cannot allocate, so the caller tries again with more room."""
