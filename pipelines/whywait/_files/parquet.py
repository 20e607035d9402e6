"""A user's Parquet files. They are read with Arrow, which reports damage where polars may panic."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet

from whywait._errors import WhywaitError
from whywait._files.archives import Allowance
from whywait._files.file import SourceFile

_PLAIN_TYPES = (
    *(pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_null),
    *(pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view, pa.types.is_decimal128),
    *(pa.types.is_timestamp, pa.types.is_date, pa.types.is_duration, pa.types.is_time),
)


def is_parquet(file: SourceFile) -> bool:
    return file.first_bytes.startswith(b"PAR1")


def is_plain(kind: pa.DataType) -> bool:
    """Whether a column holds one number, text or time in each row."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return any(is_so(kind) for is_so in _PLAIN_TYPES)


def column_names(file: SourceFile) -> list[str]:
    with _opened(file) as parquet:
        return list(parquet.schema_arrow.names)


def read_table(file: SourceFile) -> pa.Table:
    allowance = Allowance(file.label, file.path().stat().st_size)
    with _opened(file) as parquet:
        for group in map(parquet.metadata.row_group, range(parquet.num_row_groups)):
            # A run of equal values takes almost no bytes, even uncompressed.
            size = max(group.total_byte_size, group.num_rows * group.num_columns)
            allowance.spend(size, "Check that it is the right file. If it is, save it as CSV.")
        table = parquet.read()
        table.validate(full=True)
        return table


@contextmanager
def _opened(file: SourceFile) -> Iterator[pyarrow.parquet.ParquetFile]:
    try:
        with pyarrow.parquet.ParquetFile(pa.OSFile(os.fsencode(file.unpack()))) as parquet:
            yield parquet
    except (pa.ArrowException, OSError, UnicodeDecodeError):
        raise WhywaitError(f"{file.label} is cut off or damaged. Write or copy it again.") from None
