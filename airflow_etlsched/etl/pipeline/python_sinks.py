"""Handing rows back to Python."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from ...core.errors import InputError
from ..io.arrays import to_rows
from ..io.spool import Spool
from .rowwise import RowFunction
from .step import Output, RunContext, Sink


class Collected(Sink):
    """After the run, iterate over this for the rows. They wait on disk, so there may be any number of them."""

    _published: Spool | None = None

    def open(self, run: RunContext) -> None:
        super().open(run)
        self._rows, self._published = Spool(run.spill_folder), None

    def process(self, batch: pa.RecordBatch, first_row: int) -> Output:
        self._rows.append(batch)
        return None

    def publish(self) -> None:
        self._published = self._rows

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return chain.from_iterable(map(to_rows, self._result()))

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_batches(self._result(), self._result().schema)

    def _result(self) -> Spool:
        if self._published is None:
            raise InputError("there are no rows until the pipeline has run to its end")
        return self._published


class ForEach(Sink):
    def __init__(self, function: Callable[..., Any], parallel: int) -> None:
        self._function = RowFunction(function, parallel)

    def open(self, run: RunContext) -> None:
        super().open(run)
        self._function.open(run)

    def process(self, batch: pa.RecordBatch, first_row: int) -> Output:
        self._function.results(batch, first_row)
        return None
