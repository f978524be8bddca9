"""An embedded DuckDB that is bounded in memory, downloads nothing, and can be interrupted."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

import duckdb

from ...core.errors import InputError

Result = TypeVar("Result")


class DuckSession:
    def __init__(self, connection: duckdb.DuckDBPyConnection, thread: ThreadPoolExecutor) -> None:
        self.connection, self._thread = connection, thread

    def call(self, function: Callable[[], Result]) -> Result:
        """In another thread, or DuckDB turns what a signal raises, such as Airflow's timeout, into its own error."""
        work = self._thread.submit(function)
        try:
            return work.result()
        finally:
            while not work.done():
                self.connection.interrupt()
                wait([work], timeout=0.05)

    def fetch(self, query: str) -> list[tuple[Any, ...]]:
        return self.call(lambda: self.connection.execute(query).fetchall())


@contextmanager
def duck_session(spill_folder: str, memory_limit: str, **settings: Any) -> Iterator[DuckSession]:
    settings |= {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    try:
        connection = duckdb.connect(config=settings | {"temp_directory": spill_folder, "memory_limit": memory_limit})
    except duckdb.Error:
        raise InputError(f"the memory limit must be a size such as 4GB, not {memory_limit!r}") from None
    with connection, ThreadPoolExecutor(1, "etlsched-duckdb") as thread:
        session = DuckSession(connection, thread)
        session.fetch("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'; SET enable_progress_bar = false")
        yield session
