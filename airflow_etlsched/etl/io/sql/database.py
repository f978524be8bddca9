"""A table or query as a source."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Any

from ....core.errors import InputError
from .connections import connected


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
        with ExitStack() as stack:
            try:
                connection = stack.enter_context(connected(self.connection))
            except InputError:
                raise
            except Exception as error:  # each driver has its own
                raise self.unreadable(error) from None
            yield connection

    def unreadable(self, error: Exception) -> InputError:
        cause = str(error).strip().partition("\n")[0]
        return InputError(f"cannot read {self.label}: {cause}")
