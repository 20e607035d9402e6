"""Fitting frames to declared schemas."""

import polars as pl


def conform(frame: pl.DataFrame | None, schema: pl.Schema) -> pl.DataFrame:
    """Give a frame exactly the schema's columns, order and types; absent columns are null."""
    if frame is None or frame.width == 0:
        return pl.DataFrame(schema=schema)
    absent = [pl.lit(None, dtype).alias(name) for name, dtype in schema.items() if name not in frame.columns]
    return frame.with_columns(absent).select(pl.col(name).cast(dtype) for name, dtype in schema.items())
