"""A plain message where the `etl` extra is missing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

LIBRARIES = ("pyarrow", "duckdb")


@contextmanager
def needing_extra(what: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (library := (error.name or "").partition(".")[0]) not in LIBRARIES:
            raise
        message = f"{what} needs {library}: install the `etl` extra, with pip install 'airflow-etlsched[etl]'"
        raise ModuleNotFoundError(message, name=library) from None
