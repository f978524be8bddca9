"""Reading from a database through any DB-API driver, a page at a time."""

from __future__ import annotations

import os
import secrets
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from ....core.errors import InputError
from ....rows import in_a_task
from ..columns import require_distinct

PAGE_ROWS = 2000
POSTGRES_DRIVERS = ("psycopg", "psycopg2")
POSTGRES_JSON = (114, 3802)  # the type codes of json and jsonb
_CONTEXT = "_AIRFLOW_PROCESS_CONTEXT"
_MYSQL_DRIVERS = ("MySQLdb", "pymysql", "mysql", "mariadb")
_DRIVERS = (*POSTGRES_DRIVERS, "sqlite3", "duckdb", *_MYSQL_DRIVERS)

Connection = Any  # an open connection, a function that opens one, or the id of an Airflow connection
Page = tuple[Sequence[Any], Sequence[Sequence[Any]]]  # the cursor's description, and rows


def is_open(connection: Connection) -> bool:
    return hasattr(connection, "cursor") and not isinstance(connection, type)


def read_connection(connection: Connection) -> Connection:
    """The message leaves the value out: a URL may hold a password."""
    if not (is_open(connection) or callable(connection) or (isinstance(connection, str) and "://" not in connection)):
        raise InputError(
            "the connection must be a DB-API connection, a function that opens one "
            "(such as an SQLAlchemy engine's raw_connection), or the id of an Airflow connection"
        )
    return connection


@contextmanager
def connected(connection: Connection) -> Iterator[Any]:
    """Closes only what it opened."""
    if is_open(connection):
        yield _unwrapped(connection)
        return
    with closing(_from_airflow(connection) if isinstance(connection, str) else connection()) as opened:
        yield _unwrapped(opened)


def _from_airflow(conn_id: str) -> Any:
    if find_spec("airflow") is None:
        raise InputError(f"connection {conn_id!r} needs Airflow, which is not installed here")
    from airflow.sdk import BaseHook

    # Outside a task, Airflow looks for connections in its database only when told to, as its own commands tell it.
    tell = not in_a_task() and _CONTEXT not in os.environ
    if tell:
        os.environ[_CONTEXT] = "server"
    try:
        hook = BaseHook.get_hook(conn_id)
        if not hasattr(hook, "get_records"):
            raise InputError(f"connection {conn_id!r} is not to an SQL database")
        return hook.get_conn()
    finally:
        if tell:
            del os.environ[_CONTEXT]


def _unwrapped(connection: Any) -> Any:
    """SQLAlchemy's pool hands out a stand-in."""
    return getattr(connection, "driver_connection", connection)


def driver_of(connection: Any) -> str:
    packages = [kind.__module__.partition(".")[0].lstrip("_") for kind in type(connection).__mro__]
    return next((package for package in packages if package in _DRIVERS), packages[0])


def quoted(driver: str, name: str) -> str:
    mark = "`" if driver in _MYSQL_DRIVERS else '"'
    return mark + name.replace(mark, mark * 2) + mark


def quoted_table(driver: str, name: str) -> str:
    return ".".join(quoted(driver, part) for part in name.split("."))


@dataclass(frozen=True)
class Query:
    """The rows of a SELECT statement. Put values in `parameters`, in the driver's own style, never in the text."""

    sql: str
    connection: Connection = field(repr=False)
    parameters: Sequence[object] | Mapping[str, object] | None = None

    def __post_init__(self) -> None:
        read_connection(self.connection)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with closing(self.pages()) as pages:
            for description, rows in pages:
                names = [column[0] for column in description]
                for row in rows:
                    yield dict(zip(names, row, strict=True))

    def pages(self) -> Generator[Page, None, None]:
        """The last one is empty, so that a result without rows still tells its columns."""
        with connected(self.connection) as connection, closing(_lazy_cursor(connection)) as cursor:
            cursor.execute(self.sql, *(() if self.parameters is None else (self.parameters,)))
            while True:
                rows = cursor.fetchmany(PAGE_ROWS)
                if not cursor.description:
                    raise InputError("the statement is not a query: it has no columns")
                require_distinct([column[0] for column in cursor.description])
                as_mappings = bool(rows) and isinstance(rows[0], Mapping)
                yield cursor.description, [tuple(row.values()) for row in rows] if as_mappings else rows
                if not rows:
                    return


def _lazy_cursor(connection: Any) -> Any:
    """PostgreSQL's drivers fetch a whole result at once, unless the cursor has a name."""
    if driver_of(connection) in POSTGRES_DRIVERS:
        return connection.cursor(name=f"etlsched_{secrets.token_hex(8)}", withhold=True)
    return connection.cursor()
