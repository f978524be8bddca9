"""Writing to a table. Rows wait on disk until the run has succeeded, and then go in as one short transaction."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from decimal import Decimal
from io import BytesIO
from typing import Any

import pyarrow as pa
import pyarrow.csv

from ..io.columns import require_column
from ..io.schemas import kind_of
from ..io.sql.connections import (
    POSTGRES_DRIVERS,
    Connection,
    connected,
    driver_of,
    quoted,
    quoted_table,
    read_connection,
)
from .spool import Spool
from .step import Output, RunContext, Sink

_PLACEHOLDERS = {"qmark": "?", "numeric": ":{}", "named": ":{}", "format": "%s", "pyformat": "%s"}
_NOT_FOR_COPY = ("binary", "fixed_size_binary", "duration")


class Transaction:
    """One for each connection in a run, whatever that connection's own habits about committing."""

    def __init__(self, run: RunContext, connection: Connection) -> None:
        self._connection = run.cleanup.enter_context(connected(connection))
        self.driver = driver_of(self._connection)
        # A DuckDB cursor is another connection, which would not see this one's temporary tables.
        is_duckdb = self.driver == "duckdb"
        self._cursor = self._connection if is_duckdb else run.cleanup.enter_context(closing(self._connection.cursor()))
        if self.driver == "sqlite3":
            self._ours_to_begin = not self._connection.in_transaction
        else:
            self._ours_to_begin = is_duckdb or getattr(self._connection, "autocommit", False) is True
        if self._ours_to_begin:
            self._cursor.execute("BEGIN")
        self._open = True
        run.cleanup.callback(self._roll_back)

    def commit(self) -> None:
        if self._open:
            self._cursor.execute("COMMIT") if self._ours_to_begin else self._connection.commit()
            self._open = False

    def _roll_back(self) -> None:
        if self._open:
            with suppress(Exception):  # the error that brought us here says more
                self._cursor.execute("ROLLBACK") if self._ours_to_begin else self._connection.rollback()

    def columns_of(self, table: str) -> list[str]:
        self._cursor.execute(f"SELECT * FROM {table} WHERE 1 = 0")
        names = [column[0] for column in self._cursor.description]
        self._cursor.fetchall()
        return names

    def empty(self, table: str) -> None:
        self._cursor.execute(f"DELETE FROM {table}")

    def insert(self, table: str, names: Sequence[str], batch: pa.RecordBatch) -> None:
        target = f"{table} ({', '.join(quoted(self.driver, name) for name in names)})"
        plain = not any(
            pa.types.is_nested(kind) or kind_of(kind).startswith(_NOT_FOR_COPY) for kind in batch.schema.types
        )
        if self.driver == "duckdb":
            self._cursor.register("etlsched_rows", batch)
            self._cursor.execute(f"INSERT INTO {target} SELECT * FROM etlsched_rows")
            self._cursor.unregister("etlsched_rows")
        elif self.driver in POSTGRES_DRIVERS and plain:
            self._copy(f"COPY {target} FROM STDIN (FORMAT csv, ENCODING 'UTF8')", batch)
        else:
            placeholder = _PLACEHOLDERS[getattr(sys.modules.get(self.driver), "paramstyle", "format")]
            values = ", ".join(placeholder.format(number) for number in range(1, len(names) + 1))
            target = target.replace("%", "%%") if placeholder == "%s" else target
            rows = zip(*map(self._bindable, batch.columns), strict=True)
            self._cursor.executemany(f"INSERT INTO {target} VALUES ({values})", list(rows))

    def _copy(self, statement: str, batch: pa.RecordBatch) -> None:
        text = BytesIO()
        pyarrow.csv.write_csv(batch, text, pyarrow.csv.WriteOptions(include_header=False))
        if self.driver == "psycopg2":
            text.seek(0)
            self._cursor.copy_expert(statement, text)
        else:
            with self._cursor.copy(statement) as copy:
                copy.write(text.getvalue())

    def _bindable(self, column: pa.Array) -> list[Any]:
        values: list[Any] = column.to_pylist()
        is_array = self.driver in POSTGRES_DRIVERS and kind_of(column.type) == "list"
        if pa.types.is_nested(column.type) and not is_array:
            return [value if value is None else json.dumps(value, default=str) for value in values]
        if self.driver == "sqlite3" and (pa.types.is_decimal(column.type) or pa.types.is_temporal(column.type)):
            return [None if v is None else format(v, "f") if isinstance(v, Decimal) else str(v) for v in values]
        return values


class WriteSql(Sink):
    def __init__(self, table: str, connection: Connection, replace: bool) -> None:
        self._table, self._connection, self._replace = table, read_connection(connection), replace

    def open(self, run: RunContext) -> None:
        super().open(run)
        self._rows = Spool(run.spill_folder)
        run.cleanup.callback(self._rows.clear)

    def process(self, batch: pa.RecordBatch, first_row: int) -> Output:
        self._rows.append(batch)
        return None

    def prepare(self) -> None:
        if self._connection not in self.run.transactions:
            self.run.transactions[self._connection] = Transaction(self.run, self._connection)
        transaction: Transaction = self.run.transactions[self._connection]
        table = quoted_table(transaction.driver, self._table)
        existing = transaction.columns_of(table)
        names = [require_column(name, existing) for name in self._rows.schema.names]
        if self._replace:
            transaction.empty(table)
        for batch in filter(len, self._rows):
            transaction.insert(table, names, batch)

    def commit(self) -> None:
        self.run.transactions[self._connection].commit()
