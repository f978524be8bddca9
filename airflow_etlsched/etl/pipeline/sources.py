"""Where rows come from."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import Any

import pyarrow as pa

from ...core.errors import InputError
from ..io.arrays import ARROW_KNOWS
from ..io.batching import FIRST_ROWS, MAX_ROWS, Batcher
from ..io.csv.file import CsvFile
from ..io.parquet import parquet_batches
from ..io.sql.connections import POSTGRES_JSON, Query, is_open
from ..io.types import Types, read_types
from .spool import Spool
from .step import Origin, RunContext, Stopped


class ReadCsv(Origin):
    def __init__(self, file: CsvFile) -> None:
        self._file = file

    def produce(self, inputs: Sequence[Spool]) -> Iterator[pa.RecordBatch]:
        return self._file.batches(self.run.batch_bytes)


class ReadParquet(Origin):
    def __init__(self, path: str | os.PathLike[str], columns: Sequence[str] | None) -> None:
        self._path, self._columns = os.fspath(path), columns

    def produce(self, inputs: Sequence[Spool]) -> Iterator[pa.RecordBatch]:
        return parquet_batches(self._path, self._columns, self.run.batch_bytes)


class ReadSql(Origin):
    def __init__(self, query: Query, types: Types | None) -> None:
        self._query, self._types = query, read_types(types)
        self.same_thread = is_open(query.connection)

    def produce(self, inputs: Sequence[Spool]) -> Iterator[pa.RecordBatch]:
        batcher = Batcher(self.run.batch_bytes, self._types)
        with closing(self._query.pages()) as pages:
            for description, rows in pages:
                cells = zip(*rows, strict=True) if rows else [()] * len(description)
                columns = {
                    column[0]: _storable(column[1], values) for column, values in zip(description, cells, strict=True)
                }
                yield batcher.from_columns(columns, len(rows))


def _storable(type_code: object, values: Sequence[Any]) -> Sequence[Any]:
    """The documents in a JSON column need not be alike, so they stay text. So do types that Arrow lacks."""
    if isinstance(type_code, int) and type_code in POSTGRES_JSON:
        return [value if value is None else json.dumps(value, ensure_ascii=False) for value in values]
    if isinstance(next((value for value in values if value is not None), ""), ARROW_KNOWS):
        return values
    return [value if value is None else str(value) for value in values]


def _is_table(rows: object) -> bool:
    return hasattr(rows, "__arrow_c_stream__")


class ReadRows(Origin):
    def __init__(self, rows: Any, types: Types | None) -> None:
        if isinstance(rows, str | bytes | os.PathLike | dict) or not (
            callable(rows) or hasattr(rows, "__iter__") or _is_table(rows)
        ):
            raise InputError(
                f"read_rows needs an iterable of rows, or a function that gives one, not a {type(rows).__name__}"
            )
        self._rows, self._types = rows, read_types(types)
        self._used_up = False
        self.same_thread = hasattr(rows, "fetchone") or (isinstance(rows, Query) and is_open(rows.connection))

    def open(self, run: RunContext) -> None:
        super().open(run)
        if self._used_up:
            raise InputError("an earlier run has used its iterator: pass a function that makes a new one")

    def produce(self, inputs: Sequence[Spool]) -> Iterator[pa.RecordBatch]:
        self._used_up = isinstance(self._rows, Iterator | pa.RecordBatchReader)
        rows = self._rows() if callable(self._rows) else self._rows
        batcher = Batcher(self.run.batch_bytes, self._types, MAX_ROWS if isinstance(rows, Sequence) else FIRST_ROWS)
        remaining = self._until_stopped([rows] if _is_table(rows) else rows)
        first = next(remaining, remaining)
        if _is_table(first):
            yield from chain.from_iterable(map(batcher.from_table, chain([first], remaining)))
        elif first is not remaining:
            yield from batcher.from_rows(chain([first], remaining))
        elif self._types:
            yield batcher.from_columns({}, 0)

    def _until_stopped(self, rows: Any) -> Iterator[Any]:
        for row in rows:
            yield row
            if self.run.stopped:
                raise Stopped
