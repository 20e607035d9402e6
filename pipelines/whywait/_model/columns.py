"""The stored tables' columns, with their SQL types."""

from whywait._model.forecast import FORECAST_TABLES
from whywait._model.monitoring import OBJECTIVES, READING_TABLES, USE_TABLES
from whywait._model.run import RUN_TABLES
from whywait._model.study import ADVICE_TABLES, RUN_STUDY_TABLES, SWEEP_TABLES
from whywait._model.trace import TRACE_TABLES, Flag, Real, Text, Whole

SQL_TYPES = {Text: "VARCHAR", Whole: "BIGINT", Real: "DOUBLE", Flag: "BOOLEAN"}


def sql_columns() -> dict[str, dict[str, str]]:
    """Every stored table's columns, beginning with those that say whose rows they are."""
    keyed = [
        (TRACE_TABLES | ADVICE_TABLES | FORECAST_TABLES, {"trace": Text}),
        (READING_TABLES | USE_TABLES | {"objectives": OBJECTIVES}, {"trace": Text}),
        (RUN_TABLES | RUN_STUDY_TABLES, {"trace": Text, "policy": Text}),
        (SWEEP_TABLES, {"trace": Text, "sweep": Text}),
    ]
    return {
        table: {column: SQL_TYPES[dtype] for column, dtype in {**keys, **schema}.items()}
        for tables, keys in keyed
        for table, schema in tables.items()
    }
