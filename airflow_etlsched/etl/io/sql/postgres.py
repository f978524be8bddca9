"""PostgreSQL through COPY, which makes no Python object for a value."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import duckdb

from ...diff.columns import check_names
from ...diff.duck import file_literal
from ...diff.workspace import Workspace
from ..storage import LocalPlace

ROW_BYTES = 2**24

_SETTINGS = "SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex"
_NUMERIC, _BYTEA = 1700, 17
# By type OID. Any other type stays as PostgreSQL spells it.
_TYPES = {16: "BOOLEAN", 20: "BIGINT", 21: "SMALLINT", 23: "INTEGER", 700: "FLOAT", 701: "DOUBLE"}
_TIMES = {1082: "DATE", 1114: "TIMESTAMP", 1184: "TIMESTAMPTZ"}


def copy_to_parquet(work: Workspace, connection: Any, query: str, label: str, target: Path) -> None:
    if connection.autocommit:  # the settings last for one transaction
        connection.autocommit = False
    cursor = connection.cursor()
    cursor.execute(f"SET TRANSACTION READ ONLY; {_SETTINGS}")
    cursor.execute(f"SELECT * FROM ({query}) q LIMIT 0")
    described = list(cursor.description)
    names = [column.name for column in described]
    check_names(names, label)
    dump = work.spare_file()
    command = f"COPY ({query}) TO STDOUT (FORMAT csv, ENCODING 'UTF8')"
    with dump.open("wb") as file:
        if hasattr(cursor, "copy_expert"):  # psycopg2
            cursor.copy_expert(command, file)
        else:
            with cursor.copy(command) as copy:
                file.writelines(copy)
    connection.rollback()

    rows = _scan(dump, len(names))
    values = {f"c{number}": _typed(f"c{number}", column) for number, column in enumerate(described)}
    try:
        work.duck.write_table(f"SELECT {', '.join(values.values())} FROM {rows}", names, LocalPlace(target))
    except duckdb.ConversionException:
        # Parquet has no NaN among decimals, for one. Such a column stays text, so that nothing is lost.
        tests = (f"count({text}) = count(TRY({value}))" for text, value in values.items())
        (fits,) = work.duck.fetch(f"SELECT {', '.join(tests)} FROM {rows}")
        chosen = (value if fit else text for (text, value), fit in zip(values.items(), fits, strict=True))
        work.duck.write_table(f"SELECT {', '.join(chosen)} FROM {rows}", names, LocalPlace(target))
    dump.unlink()


def _scan(dump: Path, columns: int) -> str:
    """The parallel reader would silently drop a last row that is over the limit."""
    types = ", ".join(f"c{number}: 'VARCHAR'" for number in range(columns))
    return (
        f"read_csv({file_literal(dump)}, columns = {{{types}}}, new_line = '\\n', quote = '\"', escape = '\"', "
        "header = false, auto_detect = false, allow_quoted_nulls = false, hive_partitioning = false, "
        f"compression = 'none', parallel = false, max_line_size = {ROW_BYTES}, buffer_size = {2 * ROW_BYTES})"
    )


def _typed(text: str, column: Any) -> str:
    oid = column.type_code
    if oid == _BYTEA:
        return f"unhex(substr({text}, 3))"
    if oid in _TIMES:
        return f"CAST(replace({text}, ' BC', ' BC!') AS {_TIMES[oid]})"  # fail, where DuckDB would drop the era
    if oid == _NUMERIC and column.precision and 0 <= column.scale <= column.precision <= 38:
        return f"CAST({text} AS DECIMAL({column.precision},{column.scale}))"
    return f"CAST({text} AS {_TYPES[oid]})" if oid in _TYPES else text
