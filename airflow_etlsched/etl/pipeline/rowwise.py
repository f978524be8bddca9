"""The row adapter: calls a user's function on each row of a batch, with the columns that it names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import Any

import pyarrow as pa

from ..io.arrays import to_rows, to_values
from ..io.batching import is_row
from ..io.columns import listed
from ..options import MAX_PARALLEL, read_count, read_function
from ..parameters import Parameters
from ..task import as_worker
from .step import FailedOnRow, RunContext, Stopped
from .untyped import MARKS, guarded_values


class RowFunction:
    def __init__(self, function: Callable[..., Any], parallel: int, may_generate: bool = False) -> None:
        self._parameters = Parameters(read_function("a step's function", function, may_generate))
        self._parallel = read_count("parallel", parallel, most=MAX_PARALLEL)

    def open(self, run: RunContext) -> None:
        self._run = run
        self._threads = None
        if self._parallel > 1:
            self._threads = ThreadPoolExecutor(self._parallel, "etlsched-rows")
            run.cleanup.callback(self._threads.shutdown, wait=False, cancel_futures=True)

    def results(self, batch: pa.RecordBatch, first_row: int, guard: bool = False) -> list[Any]:
        """One for each row, in order. With `guard`, untyped text such as "false" cannot be tested for truth."""
        if not len(batch):
            return []
        call, fields = self._parameters.bind(batch.schema.names)
        columns = [_arguments(batch, field, guard) for field in fields]
        rows: Iterable[tuple[Any, ...]] = zip(*columns, strict=True) if columns else repeat((), len(batch))
        results: list[Any] = []
        run = self._run
        try:
            if self._threads:
                self._in_threads(self._threads, call, rows, results)
            elif len(columns) == 1:  # the usual case, which Python calls faster without unpacking
                for value in columns[0]:
                    if run.stopped:
                        raise Stopped
                    results.append(call(value))
            else:
                for values in rows:
                    if run.stopped:
                        raise Stopped
                    results.append(call(*values))
        except Stopped:
            raise
        except Exception as error:
            raise failed_on(batch, len(results), first_row) from error
        return results

    def _in_threads(
        self, threads: ThreadPoolExecutor, call: Callable[..., Any], rows: Iterable[tuple[Any, ...]], results: list[Any]
    ) -> None:
        """After a failure, `results` ends just before the first row that failed."""
        numbered = iter(list(enumerate(rows)))  # threads may share a list's iterator
        done: dict[int, Any] = {}
        failures: dict[int, BaseException] = {}

        def work() -> None:
            with as_worker():
                for number, values in numbered:
                    try:
                        result = call(*values)
                        done[number] = list(result) if isinstance(result, Iterator) else result
                    except BaseException as error:
                        failures[number] = error
                    if failures or self._run.stopped:
                        return

        for future in [threads.submit(work) for _ in range(self._parallel)]:
            future.result()
        if self._run.stopped:
            raise Stopped
        results += [done[number] for number in range(min(failures, default=len(done)))]
        if failures:
            raise failures[min(failures)]

    def flattened(self, results: list[Any], batch: pa.RecordBatch, first_row: int) -> Iterator[Any]:
        """The rows in a map's results. A generator runs only now, so its errors get their row number here."""
        for position, rows in enumerate(results):
            if type(rows) is dict:
                yield rows
            elif rows is not None:
                yield from self._each_of(rows, batch, position, first_row)

    def _each_of(self, rows: Any, batch: pa.RecordBatch, position: int, first_row: int) -> Iterator[Any]:
        several = isinstance(rows, Iterable) and not is_row(rows) and not isinstance(rows, str)
        try:
            for row in rows if several else [rows]:
                if self._run.stopped:
                    raise Stopped
                yield row
        except Stopped:
            raise
        except Exception as error:
            raise failed_on(batch, position, first_row) from error


def _arguments(batch: pa.RecordBatch, field: str | None, guard: bool) -> Iterable[Any]:
    """A column's values, or whole rows."""

    def values(name: str) -> list[Any]:
        is_guarded = guard and batch.schema.field(name).metadata in MARKS
        return (guarded_values if is_guarded else to_values)(batch.column(name))

    if field is not None:
        return values(field)
    names = batch.schema.names
    return map(dict, map(zip, repeat(names), zip(*map(values, names), strict=True))) if guard else to_rows(batch)


def failed_on(batch: pa.RecordBatch, position: int, first_row: int) -> FailedOnRow:
    """The error for a row. It names no value, because it ends up in logs and a row may hold secrets."""
    return FailedOnRow(f"row {first_row + position:,} of its input (columns {listed(batch.schema.names)})")
