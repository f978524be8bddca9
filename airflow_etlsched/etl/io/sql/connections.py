"""Connections through any DB-API driver: opening them, quoting names for them, and wording their errors."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import Any

from ....core.errors import InputError
from ....rows import in_a_task

PAGE_ROWS = 2000
POSTGRES_DRIVERS = ("psycopg", "psycopg2")
_CONTEXT = "_AIRFLOW_PROCESS_CONTEXT"
_MYSQL_DRIVERS = ("MySQLdb", "pymysql", "mysql", "mariadb")
_DRIVERS = (*POSTGRES_DRIVERS, "sqlite3", "duckdb", *_MYSQL_DRIVERS)

Connection = Any  # an open connection, a function that opens one, or the id of an Airflow connection
SqlParameters = Sequence[object] | Mapping[str, object] | None


def is_open(connection: Connection) -> bool:
    return hasattr(connection, "cursor") and not isinstance(connection, type)


def read_connection(connection: Connection) -> Connection:
    """Checks a connection argument. The error leaves the value out, since a URL may hold a password."""
    if isinstance(connection, str) and "://" in connection:
        raise InputError("give the id of an Airflow connection, not its URI")
    if not (is_open(connection) or callable(connection) or isinstance(connection, str)):
        raise InputError(
            "the connection must be a DB-API connection, a function that opens one "
            "(such as an SQLAlchemy engine's raw_connection), or the id of an Airflow connection"
        )
    return connection


@contextmanager
def connected(connection: Connection, doing: str) -> Iterator[Any]:
    """Closes only what it opened."""
    if is_open(connection):
        yield _unwrapped(connection)
        return
    try:
        opened = _from_airflow(connection) if isinstance(connection, str) else connection()
    except InputError:
        raise
    except Exception as error:  # each driver has its own
        raise InputError(f"{doing}: {_cause(error)}") from None
    with closing(opened):
        yield _unwrapped(opened)


@contextmanager
def plain_errors(connection: Any, doing: str) -> Iterator[None]:
    """The driver's own error is left out, because it may quote a whole row, and would be logged."""
    module = sys.modules.get(driver_of(connection))
    errors = getattr(connection, "Error", None) or getattr(module, "Error", ())
    try:
        yield
    except errors as error:
        raise InputError(f"{doing}: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    cause = str(error).strip().partition("\n")[0]
    if (facts := getattr(error, "diag", None)) and facts.sqlstate:  # PostgreSQL says where, and then quotes the value
        column = re.match(r"COPY .*?, line \d+, (column .*?): ", facts.context or "")
        cause = re.sub(r': ".*|".*"(?= is (out of|not a valid))', "", cause) + (f", in {column[1]}" if column else "")
    return f"{type(error).__name__}: {cause}"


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
    """The driver's own connection, where SQLAlchemy's pool has wrapped it."""
    return getattr(connection, "driver_connection", connection)


def driver_of(connection: Any) -> str:
    packages = [kind.__module__.partition(".")[0].lstrip("_") for kind in type(connection).__mro__]
    return next((package for package in packages if package in _DRIVERS), packages[0])


def quoted(driver: str, name: str) -> str:
    mark = "`" if driver in _MYSQL_DRIVERS else '"'
    return mark + name.replace(mark, mark * 2) + mark


def quoted_table(driver: str, name: str) -> str:
    return ".".join(quoted(driver, part) for part in name.split("."))
