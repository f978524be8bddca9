"""A table or query as a source."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import KW_ONLY, dataclass
from importlib.util import find_spec
from typing import Any

from ...core.errors import InputError
from ...rows import in_a_task

_CONTEXT = "_AIRFLOW_PROCESS_CONTEXT"


@dataclass(frozen=True)
class Database:
    connection: str | Callable[[], Any]
    """The id of an Airflow connection, or a function that opens a DB-API connection."""
    _: KW_ONLY
    table: str | None = None
    sql: str | None = None

    def __post_init__(self) -> None:
        if bool(self.table) == bool(self.sql):
            raise InputError("a database source needs either a table or sql")
        if isinstance(self.connection, str) and "://" in self.connection:
            raise InputError("give the id of an Airflow connection, not its URI")

    @property
    def label(self) -> str:
        what = f"table {self.table!r}" if self.table else "the query"
        return f"{what} of connection {self.connection!r}" if isinstance(self.connection, str) else what

    @contextmanager
    def connected(self) -> Iterator[Any]:
        """Nothing is committed."""
        try:
            connection = _from_airflow(self.connection) if isinstance(self.connection, str) else self.connection()
        except InputError:
            raise
        except Exception as error:  # each driver has its own
            raise self.unreadable(error) from None
        with closing(connection):
            yield connection

    def unreadable(self, error: Exception) -> InputError:
        cause = str(error).strip().partition("\n")[0]
        return InputError(f"cannot read {self.label}: {cause}")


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
