"""The steps at which rows enter a pipeline."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from ...core.errors import InputError
from ..io.sources import check_source, is_table, read_batches
from ..io.spool import Spool
from ..io.sql.connections import is_open
from ..io.sql.database import Database
from ..io.types import Types, read_types
from .step import Origin, RunContext, Stopped


class ReadParquet(Origin):
    def __init__(self, path: str | os.PathLike[str], columns: Sequence[str] | None) -> None:
        self._path, self._columns = os.fspath(path), columns

    def produce(self, inputs: Sequence[Spool]) -> Iterator[pa.RecordBatch]:
        from ..io.parquet import parquet_batches  # Arrow's Parquet module is slow to import

        return parquet_batches(self._path, self._columns, self.run.batch_bytes)


class Read(Origin):
    """Any source, or a function that gives one."""

    def __init__(self, source: Any, types: Types | None = None) -> None:
        if not callable(source):
            check_source(source)
        self._source, self._types = source, read_types(types)
        self._used_up = False
        self.same_thread = hasattr(source, "fetchone") or (isinstance(source, Database) and is_open(source.connection))

    def open(self, run: RunContext) -> None:
        super().open(run)
        if self._used_up:
            raise InputError("an earlier run has used its iterator: pass a function that makes a new one")

    def produce(self, inputs: Sequence[Spool]) -> Iterator[pa.RecordBatch]:
        self._used_up = isinstance(self._source, Iterator | pa.RecordBatchReader)
        source = self._source() if callable(self._source) else self._source
        if isinstance(source, Iterator) and not is_table(source):
            source = self._until_stopped(source)
        yield from read_batches(source, self._types, self.run.batch_bytes, self.run.spill_folder)

    def _until_stopped(self, rows: Iterator[Any]) -> Iterator[Any]:
        for row in rows:
            yield row
            if self.run.stopped:
                raise Stopped
