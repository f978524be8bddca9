"""A table or query as a source of rows, for every tool. Arrow is imported only when batches are asked for."""

from __future__ import annotations

import hashlib
import re
import tempfile
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from ....core.errors import InputError
from ..columns import find_column, require_distinct
from .connections import (
    PAGE_ROWS,
    POSTGRES_DRIVERS,
    Connection,
    SqlParameters,
    connected,
    driver_of,
    is_open,
    plain_errors,
    quoted,
    quoted_table,
    read_connection,
)
from .postgres import PostgresQuery, bound, plain_cursor

if TYPE_CHECKING:
    import pyarrow as pa

Since = tuple[str, datetime]  # only the rows in which this column is not before that time

_LAST_SEMICOLON = re.compile(r";[;\s]*(--[^\n']*)?$")


class SqlExtract(NamedTuple):
    batches: Iterator[pa.RecordBatch]
    postgres_types: dict[str, str]
    """By column. Empty for any other database."""
    fingerprint: str
    """It changes with the query, and with the declared types of its columns."""


@dataclass(frozen=True)
class Database:
    """The rows of a table, or of a SELECT statement. Put values in `parameters`, in the driver's own style."""

    connection: Connection = field(repr=False)
    _: KW_ONLY
    table: str | None = None
    sql: str | None = None
    parameters: SqlParameters = field(default=None, repr=False)

    def __post_init__(self) -> None:
        read_connection(self.connection)
        if bool(self.table) == bool(self.sql):
            raise InputError("a database source needs either a table or sql")

    @property
    def label(self) -> str:
        what = f"table {self.table!r}" if self.table else "the query"
        return f"{what} of connection {self.connection!r}" if isinstance(self.connection, str) else what

    @property
    def identity(self) -> tuple[object, ...]:
        return self.sql or self.table, self.parameters, self.connection if isinstance(self.connection, str) else None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Rows are fetched as they are needed."""
        with self._connected() as connection:
            if driver_of(connection) in POSTGRES_DRIVERS:
                query = self._postgres_query(connection)
                names = [column.name for column in query.columns]
                yield from (dict(zip(names, row, strict=True)) for row in query.rows())
                return
            with self._executed(connection) as (names, pages):
                yield from (dict(zip(names, row, strict=True)) for page in pages for row in page)

    def batches(self, types: Mapping[str, Any], batch_bytes: int, folder: str | None) -> Iterator[pa.RecordBatch]:
        """Batches to compute on. There is at least one, so that a result without rows still tells its columns."""
        from ..batching import Batcher
        from .to_arrow import known_to_arrow, postgres_batches

        batcher = Batcher(batch_bytes, types)
        with tempfile.TemporaryFile(dir=folder) as dump:
            with self._connected() as connection:
                if driver_of(connection) not in POSTGRES_DRIVERS:
                    with self._executed(connection) as (names, pages):
                        for page in pages:
                            columns = map(known_to_arrow, zip(*page, strict=True))
                            yield batcher.from_columns(dict(zip(names, columns, strict=True)), len(page))
                        yield batcher.from_columns(dict.fromkeys(names, ()), 0)
                    return
                (query := self._postgres_query(connection)).dump(dump)
            names = [column.name for column in query.columns]
            as_text = [find_column(name, names) for name, wanted in types.items() if str(wanted) == "string"]
            yield from map(batcher.typed, postgres_batches(query.columns, dump, False, as_text))

    @contextmanager
    def extract(self, folder: str, since: Since | None = None) -> Iterator[SqlExtract]:
        """Batches to store, all in one schema. The connection is closed before the first is given."""
        from .to_arrow import driver_batches, postgres_batches

        with tempfile.TemporaryFile(dir=folder) as spool:
            with self._connected() as connection:
                if driver_of(connection) in POSTGRES_DRIVERS:
                    if not is_open(self.connection):
                        connection.autocommit = False
                        plain_cursor(connection).execute("SET TRANSACTION READ ONLY")
                    (query := self._postgres_query(connection, since)).dump(spool)
                    batches, definition = postgres_batches(query.columns, spool, True, []), query.definition
                    types = {column.name: column.type for column in query.columns}
                else:
                    with self._executed(connection, since) as (names, pages):
                        batches = driver_batches(names, (list(zip(*page, strict=True)) for page in pages), spool)
                    types, definition = {}, _sqlite_schema(connection)
            yield SqlExtract(batches, types, hashlib.sha256(repr((self.identity, definition)).encode()).hexdigest())

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        doing = f"cannot read {self.label}"
        with connected(self.connection, doing) as connection, plain_errors(connection, doing):
            yield connection

    def _statement(self, driver: str) -> str:
        if self.table:
            return f"SELECT * FROM {quoted_table(driver, self.table)}"
        return _LAST_SEMICOLON.sub("", str(self.sql).strip()) + "\n"  # it may end in a comment

    def _postgres_query(self, connection: Any, since: Since | None = None) -> PostgresQuery:
        driver = driver_of(connection)
        query = PostgresQuery(
            connection, _recent(driver, bound(connection, self._statement(driver), self.parameters), since)
        )
        require_distinct([column.name for column in query.columns])
        return query

    @contextmanager
    def _executed(
        self, connection: Any, since: Since | None = None
    ) -> Iterator[tuple[list[str], Iterator[Sequence[Any]]]]:
        """The names of the columns, and pages of rows."""
        driver = driver_of(connection)
        with closing(connection.cursor()) as cursor:
            sql, parameters = (
                _recent(driver, self._statement(driver), since),
                () if self.parameters is None else (self.parameters,),
            )
            cursor.execute(sql, *parameters)
            if not cursor.description:
                raise InputError("the statement is not a query: it has no columns")
            require_distinct(names := [column[0] for column in cursor.description])
            if driver == "duckdb" and (spans := [each[0] for each in cursor.description if str(each[1]) == "INTERVAL"]):
                cursor.execute(_refusing_months(sql, spans), *parameters)
            yield names, _pages(cursor)


class Query(Database):
    """`Database(connection, sql=sql, parameters=parameters)`, with the arguments in the order of `read_sql`."""

    def __init__(self, sql: str, connection: Connection, parameters: SqlParameters = None) -> None:
        super().__init__(connection, sql=sql, parameters=parameters)


def _pages(cursor: Any) -> Generator[Sequence[Any], None, None]:
    while rows := cursor.fetchmany(PAGE_ROWS):
        yield [tuple(row.values()) for row in rows] if isinstance(rows[0], Mapping) else rows


def _recent(driver: str, query: str, since: Since | None) -> str:
    if not since:
        return query
    column, moment = f"q.{quoted(driver, since[0])}", f"'{since[1].isoformat(' ')}'"
    if driver == "sqlite3":  # as text, times sort by spelling and not by time
        column, moment = f"julianday({column})", f"julianday({moment})"
    elif driver not in POSTGRES_DRIVERS:
        raise InputError("a watermark needs PostgreSQL or SQLite")
    return f"SELECT * FROM ({query}) q WHERE {column} >= {moment} OR {column} IS NULL"


def _refusing_months(query: str, intervals: list[str]) -> str:
    """DuckDB's driver would make 30 days of each."""
    checks = []
    for name in intervals:
        column, problem = quoted("duckdb", name), f"column {name!r} has months: cast it to VARCHAR".replace("'", "''")
        checks.append(f"if(year({column}) <> 0 OR month({column}) <> 0, error('{problem}'), {column}) AS {column}")
    return f"SELECT * REPLACE ({', '.join(checks)}) FROM ({query})"


def _sqlite_schema(connection: Any) -> str:
    """SQLite does not tell the declared types of a result, so all of its tables and views stand for them."""
    if driver_of(connection) != "sqlite3":
        return ""
    cursor = connection.execute("SELECT sql FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name")
    return str([row[0] for page in _pages(cursor) for row in page])
