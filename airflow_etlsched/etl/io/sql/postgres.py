"""A PostgreSQL query's columns, and its rows as text, through psycopg or psycopg2."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from typing import IO, Any, NamedTuple

from .connections import PAGE_ROWS, SqlParameters, driver_of
from .postgres_types import NUMERIC, TIMESTAMPTZ, TYPES

# The settings that decide how values are spelled. Any extra_float_digits above 0 keeps every digit.
_SPELLING = {"DateStyle": "ISO", "IntervalStyle": "postgres", "bytea_output": "hex", "extra_float_digits": "3"}
# Arrays, ranges and records that may hold a timestamptz, which is spelled in the session's zone.
_DESCRIBE_TYPES = """
    SELECT oid, format_type(oid, -1),
        typcategory IN ('A', 'R', 'C', 'P') AND (oid >= 16384 OR typname ~ 'tstz|timestamptz|record')
    FROM pg_type WHERE oid = ANY(%s::oid[])"""


class PostgresColumn(NamedTuple):
    name: str
    oid: int
    type: str  # as CREATE TABLE takes it
    digits: tuple[int, int] | None  # of a numeric(p,s)
    holds_zones: bool


def plain_cursor(connection: Any, **options: Any) -> Any:
    """It gives tuples, whatever the connection's default, and can put parameters into a statement."""
    if driver_of(connection) == "psycopg2":
        return connection.cursor(cursor_factory=import_module("psycopg2.extensions").cursor, **options)
    psycopg = import_module("psycopg")
    kind = psycopg.ServerCursor if options else psycopg.ClientCursor
    return kind(connection, row_factory=psycopg.rows.tuple_row, **options)


def bound(connection: Any, sql: str, parameters: SqlParameters) -> str:
    """COPY takes no parameters, so the driver quotes them into the text."""
    if parameters is None:
        return sql
    with closing(plain_cursor(connection)) as cursor:
        text = cursor.mogrify(sql, parameters)
    if isinstance(text, bytes):
        return text.decode(import_module("psycopg2.extensions").encodings[connection.encoding])
    return str(text)


@contextmanager
def _spelling_fixed(cursor: Any, *also_restored: str) -> Iterator[None]:
    """The connection may be the caller's own, so its settings are put back."""
    names = [*_SPELLING, *also_restored]
    cursor.execute("SELECT current_setting(name) FROM unnest(%s::text[]) name", [names])
    before = [value for (value,) in cursor.fetchall()]
    change = "SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[]) s(name, value)"
    cursor.execute(change, [list(_SPELLING), list(_SPELLING.values())])
    try:
        yield
    finally:
        with suppress(cursor.connection.Error):  # a failed transaction puts them back as it rolls back
            cursor.execute(change, [names, before])


class PostgresQuery:
    def __init__(self, connection: Any, sql: str) -> None:
        self._connection = connection
        with closing(plain_cursor(connection)) as cursor:
            cursor.execute(f"SELECT * FROM ({sql}) q LIMIT 0")
            described = list(cursor.description or ())
            cursor.execute(_DESCRIBE_TYPES, [[each.type_code for each in described]])
            types = {oid: facts for oid, *facts in cursor.fetchall()}
        self.columns = [_column(each, *types[each.type_code]) for each in described]
        self.definition = str([(each.name, each.type_code, *each[2:6]) for each in described])  # with their lengths
        self._from = f"({sql}) q({', '.join(f'c{number}' for number in range(len(described)))})"

    def rows(self) -> Iterator[list[Any]]:
        """As Python values, fetched a page at a time."""
        parsers = [(n, TYPES[column.oid].parse) for n, column in enumerate(self.columns) if column.oid in TYPES]
        # concat() spells a value as COPY does, which a cast to text does not.
        texts = ", ".join(f"CASE WHEN num_nulls(c{n}) = 0 THEN concat(c{n}) END" for n in range(len(self.columns)))
        # The drivers fetch a whole result at once, unless the cursor has a name.
        paged = plain_cursor(self._connection, name=f"etlsched_{secrets.token_hex(8)}", withhold=True)
        with closing(plain_cursor(self._connection)) as cursor, _spelling_fixed(cursor), closing(paged):
            paged.execute(f"SELECT {texts} FROM {self._from}")
            while page := paged.fetchmany(PAGE_ROWS):
                for row in map(list, page):
                    for number, parse in parsers:
                        try:
                            row[number] = row[number] and parse(row[number])
                        except (ValueError, OverflowError):
                            continue
                    yield row

    def dump(self, file: IO[bytes]) -> None:
        """As CSV, with times in UTC, and a last field that is empty so that no row is a blank line."""
        values = "".join(
            f"c{number} AT TIME ZONE 'UTC', " if column.oid == TIMESTAMPTZ else f"c{number}, "
            for number, column in enumerate(self.columns)
        )
        query = f"SELECT {values} NULL FROM {self._from}"
        if any(column.holds_zones for column in self.columns):
            # The query runs to its end in the session's zone, on which its meaning may depend. Then it is spelled.
            query = (
                f"WITH done AS MATERIALIZED (SELECT * FROM {self._from}) SELECT {values} NULL FROM done "
                "WHERE (SELECT set_config('TimeZone', 'UTC', true) || count(*) FROM done) IS NOT NULL"
            )
        command = f"COPY ({query}) TO STDOUT (FORMAT csv, ENCODING 'UTF8')"
        with closing(plain_cursor(self._connection)) as cursor, _spelling_fixed(cursor, "TimeZone"):
            if hasattr(cursor, "copy_expert"):  # psycopg2
                cursor.copy_expert(command, file)
            else:
                with cursor.copy(command) as copy:
                    file.writelines(copy)


def _column(described: Any, type: str, holds_zones: bool) -> PostgresColumn:
    precision, scale, digits = described.precision, described.scale, None
    if described.type_code == NUMERIC and precision and 0 <= scale <= precision <= 1000:
        type, digits = f"numeric({precision},{scale})", (precision, scale)
    return PostgresColumn(described.name, described.type_code, type, digits, holds_zones)
