"""Writing to tables in one transaction, in bulk where the database can."""

from __future__ import annotations

import math
import secrets
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from io import BytesIO
from typing import Any

import pyarrow as pa

from ..arrays import to_values
from ..csv.writer import csv_lines
from ..schemas import kind_of
from ..text import as_array_literal, as_text
from .connections import POSTGRES_DRIVERS, Connection, connected, driver_of, plain_errors, quoted
from .postgres import plain_cursor

_PLACEHOLDERS = {"qmark": "?", "numeric": ":{}", "named": ":{}", "format": "%s", "pyformat": "%s"}


@contextmanager
def transaction_on(connection: Connection, doing: str) -> Iterator[Transaction]:
    """Rolled back unless it is committed, whatever the connection's own habits. `doing` starts an error's message."""
    with connected(connection, doing) as opened, plain_errors(opened, doing):
        driver = driver_of(opened)
        kinds = {"sqlite3": SqliteTransaction, "duckdb": DuckDbTransaction}
        transaction = (PostgresTransaction if driver in POSTGRES_DRIVERS else kinds.get(driver, Transaction))(opened)
        with closing(transaction):
            yield transaction


class Transaction:
    """On any DB-API driver. Tables are given as quoted names."""

    begin = "BEGIN"

    def __init__(self, connection: Any) -> None:
        self.connection, self.driver = connection, driver_of(connection)
        self._cursor = self._new_cursor()
        self._ours_to_end = self._needs_begin()
        if self._ours_to_end:
            self._cursor.execute(self.begin)
        self._is_open = True

    def _new_cursor(self) -> Any:
        return self.connection.cursor()

    def _needs_begin(self) -> bool:
        # In PyMySQL and mysqlclient, `autocommit` is the method that sets it.
        if hasattr(self.connection, "get_autocommit"):
            return bool(self.connection.get_autocommit())
        return getattr(self.connection, "autocommit", False) in (True, 1)

    def commit(self) -> None:
        if self._is_open:
            self._cursor.execute("COMMIT") if self._ours_to_end else self.connection.commit()
            self._is_open = False

    def close(self) -> None:
        with suppress(Exception):  # the error that brought us here says more
            if self._is_open:
                self._cursor.execute("ROLLBACK") if self._ours_to_end else self.connection.rollback()
            if self._cursor is not self.connection:
                self._cursor.close()

    def execute(self, sql: str, *parameters: object) -> list[Any]:
        self._cursor.execute(sql, *([parameters] if parameters else []))
        rows = self._cursor.fetchall() if self._cursor.description else []
        return [tuple(row.values() if isinstance(row, dict) else row) for row in rows]

    def quote(self, name: str) -> str:
        return quoted(self.driver, name)

    def placeholders(self, count: int) -> str:
        mark = _PLACEHOLDERS[getattr(sys.modules.get(self.driver), "paramstyle", "format")]
        return ", ".join(mark.format(number) for number in range(1, count + 1))

    def columns_of(self, table: str) -> dict[str, str]:
        """With their types, where the database tells them."""
        self._cursor.execute(f"SELECT * FROM {table} WHERE 1 = 0")
        columns = {column[0]: str(column[1] or "") for column in self._cursor.description}
        self._cursor.fetchall()
        return columns

    def has_rows(self, table: str) -> bool:
        return bool(self.execute(f"SELECT 1 FROM {table} LIMIT 1"))

    def insert(self, table: str, names: Sequence[str], batches: Iterable[pa.RecordBatch]) -> None:
        values = self.placeholders(len(names))
        target = self._target(table, names).replace("%", "%%") if "%" in values else self._target(table, names)
        for batch in filter(len, batches):
            rows = zip(*map(self._bindable, batch.columns), strict=True)
            self._cursor.executemany(f"INSERT INTO {target} VALUES ({values})", list(rows))

    def _target(self, table: str, names: Sequence[str]) -> str:
        return f"{table} ({', '.join(map(self.quote, names))})"

    def _bindable(self, column: pa.Array) -> list[Any]:
        return to_values(as_text(column) if pa.types.is_nested(column.type) else _in_utc(column))


class SqliteTransaction(Transaction):
    begin = "BEGIN IMMEDIATE"  # waits for another writer now, where it would fail later

    def _needs_begin(self) -> bool:
        return not self.connection.in_transaction

    def _bindable(self, column: pa.Array) -> list[Any]:
        """What SQLite has no type for is text. It would store NaN as NULL."""
        kind = column.type
        if pa.types.is_floating(kind):
            return ["NaN" if value and math.isnan(value) else value for value in column.to_pylist()]
        if kind == pa.uint64():
            return [str(value) if value and value >= 2**63 else value for value in column.to_pylist()]
        if (pa.types.is_timestamp(kind) or pa.types.is_time(kind)) and kind.unit != "ns":
            return [value if value is None else str(value) for value in super()._bindable(column)]
        return super()._bindable(as_text(column) if pa.types.is_decimal(kind) or pa.types.is_temporal(kind) else column)


class DuckDbTransaction(Transaction):
    def _new_cursor(self) -> Any:
        return self.connection  # a cursor is another connection, which would not see this one's temporary tables

    def _needs_begin(self) -> bool:
        return True

    def insert(self, table: str, names: Sequence[str], batches: Iterable[pa.RecordBatch]) -> None:
        types = self.columns_of(table)
        for batch in filter(len, batches):
            columns = [
                _in_utc(column, "TIME ZONE" in types[name]) for name, column in zip(names, batch.columns, strict=True)
            ]
            self._cursor.register("etlsched_rows", pa.record_batch(columns, [f"c{n}" for n in range(len(columns))]))
            self._cursor.execute(f"INSERT INTO {self._target(table, names)} SELECT * FROM etlsched_rows")
            self._cursor.unregister("etlsched_rows")


class PostgresTransaction(Transaction):
    """Every value goes in as text through COPY, so it lands the same way whatever is beside it."""

    def _new_cursor(self) -> Any:
        return plain_cursor(self.connection)

    def columns_of(self, table: str) -> dict[str, str]:
        query = (
            "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute "
            "WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        )
        return dict(self.execute(query, table))

    def insert(self, table: str, names: Sequence[str], batches: Iterable[pa.RecordBatch]) -> None:
        query = "SELECT relhasrules OR row_security_active(oid) FROM pg_class WHERE oid = %s::regclass"
        if not self.execute(query, table)[0][0]:
            return self._copy(table, names, batches)
        # COPY refuses views and row-level security, and passes over rules.
        staging, columns = f"etlsched_{secrets.token_hex(8)}", ", ".join(map(self.quote, names))
        self.execute(f"CREATE TEMP TABLE {staging} ON COMMIT DROP AS SELECT {columns} FROM {table} WHERE false")
        self._copy(staging, names, batches)
        self.execute(f"INSERT INTO {self._target(table, names)} OVERRIDING SYSTEM VALUE SELECT * FROM {staging}")

    def _copy(self, table: str, names: Sequence[str], batches: Iterable[pa.RecordBatch]) -> None:
        query = (
            "SELECT attname FROM pg_attribute JOIN pg_type t ON t.oid = atttypid "
            "WHERE attrelid = %s::regclass AND typcategory = 'A'"
        )
        arrays = {name for (name,) in self.execute(query, table)}
        spellers = [as_array_literal if name in arrays else as_text for name in names]
        blocks = (
            csv_lines([spell(column) for spell, column in zip(spellers, batch.columns, strict=True)])
            for batch in filter(len, batches)
        )
        command = f"COPY {self._target(table, names)} FROM STDIN (FORMAT csv, ENCODING 'UTF8')"
        if self.driver == "psycopg2":
            for block in blocks:
                self._cursor.copy_expert(command, BytesIO(block), 1 << 20)
        else:
            with self._cursor.copy(command) as copy:
                for block in blocks:
                    copy.write(memoryview(block).cast("B"))


def _in_utc(column: pa.Array, keep_zone: bool = True) -> pa.Array:
    """A column without a zone gets an instant's time in UTC, and not that of whichever zone the session has."""
    if kind_of(column.type) != "time with a zone":
        return column
    return column.cast(pa.timestamp(column.type.unit, "UTC" if keep_zone else None))
