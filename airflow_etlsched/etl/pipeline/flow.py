"""How users describe a pipeline."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...core.errors import InputError
from ...core.parsing import shown
from ..io.columns import listed
from ..io.csv.file import CsvFile
from ..io.sources import path_of
from ..io.sql.connections import Connection, SqlParameters
from ..io.sql.database import Query
from ..io.types import Types
from ..options import MAX_PARALLEL, read_count, read_names
from ..parameters import name_of
from ..task import report_counts
from . import streaming
from .blocking import Aggregate, Join, Sort
from .expressions import Expression
from .file_sinks import FileSink, WriteCsv, WriteParquet
from .policies import read_policy
from .python_sinks import Collected, ForEach
from .report import MB, RunReport
from .runner import Runner
from .sources import Read, ReadParquet
from .sql_sink import WriteSql
from .step import RunContext, Sink, Step

MAX_STEPS = 500

FilePath = str | os.PathLike[str]
RowFunction = Callable[..., Any]


class Pipeline:
    """Start a flow with one of the `read_` methods, end it in a sink, and call `run`."""

    def __init__(self) -> None:
        self._steps: dict[str, Step] = {}

    def read_csv(self, path: FilePath, **options: Any) -> Flow:
        """It takes the options of `CsvFile`. Every column is text, unless `types` says otherwise."""
        return self.read_rows(CsvFile(path, **options))

    def read_parquet(self, path: FilePath, *, columns: Sequence[str] | None = None) -> Flow:
        return self._add(f"read {Path(path).name}", ReadParquet(path, columns and read_names("columns", columns)))

    def read_sql(
        self,
        sql: str,
        connection: Connection,
        parameters: SqlParameters = None,
        *,
        types: Types | None = None,
    ) -> Flow:
        """`connection` is a DB-API connection, a function that opens one, or the id of an Airflow connection."""
        return self._add("read sql", Read(Query(sql, connection, parameters), types))

    def read_rows(self, rows: Any, *, types: Types | None = None) -> Flow:
        """Any source (rows, batches, a table, a path, a `CsvFile`, a `Database`), or a function that gives one."""
        path = path_of(rows)
        name = name_of(rows) if callable(rows) else "rows" if path is None else Path(path).name
        return self._add(f"read {name}", Read(rows, types))

    def run(
        self,
        policy: str = "mm",
        *,
        objectives: Mapping[str, float] | None = None,
        parallel: int = 4,
        queue_mb: float = 16,
        batch_mb: float = 1,
        blocking_mb: float = 512,
        spill_folder: FilePath | None = None,
    ) -> RunReport:
        """Raises `StepFailed` if a step does, and then leaves every file and table as it was."""
        steps = list(self._steps.values())
        _check_ends(steps)
        queue_bytes = _read_megabytes("queue_mb", queue_mb)
        run = RunContext(
            batch_bytes=min(_read_megabytes("batch_mb", batch_mb), queue_bytes),
            queue_bytes=queue_bytes,
            blocking_bytes=_read_megabytes("blocking_mb", blocking_mb),
            spill_folder=None if spill_folder is None else os.fspath(spill_folder),
        )
        parallel = read_count("parallel", parallel, most=MAX_PARALLEL)
        report = Runner(steps, run, *read_policy(policy, objectives)).execute(parallel)
        report_counts(report.rows_in, report.rows_out)
        return report

    def _add(self, name: str, step: Step, *inputs: Flow) -> Flow:
        if len(self._steps) >= MAX_STEPS:
            raise InputError(f"a pipeline may have {MAX_STEPS} steps")
        if not all(isinstance(flow, Flow) and flow._pipeline is self for flow in inputs):
            raise InputError(f"the inputs of {name} must be flows of one pipeline")
        step.inputs = [flow._step for flow in inputs]
        name = name.removesuffix(" <lambda>")
        names = (name if number == 1 else f"{name} {number}" for number in range(1, MAX_STEPS + 1))
        step.name = next(each for each in names if each not in self._steps)
        self._steps[step.name] = step
        return Flow(self, step)


def _read_megabytes(option: str, value: float) -> int:
    if not isinstance(value, int | float) or not 0 < value <= 1e9:
        raise InputError(f"{option} must be a positive number of megabytes, not {shown(value)}")
    return max(int(value * MB), 1)


def _check_ends(steps: list[Step]) -> None:
    if not steps:
        raise InputError("the pipeline has no steps")
    used = {each for step in steps for each in step.inputs}
    if loose := [step.name for step in steps if step not in used and not isinstance(step, Sink)]:
        raise InputError(f"nothing uses the rows of {listed(loose)}: end each flow in a sink, such as write_csv")
    targets = [step.target for step in steps if isinstance(step, FileSink)]
    if twice := {str(target) for target in targets if targets.count(target) > 1}:
        raise InputError(f"two steps write {listed(twice)}")


class Flow:
    """The rows that leave a step. Each method adds a step, and a flow that is used twice is forked.

    A row function's parameters are named after the columns that it needs, or `row` for a dict of them all.
    With `parallel`, that many threads call it at once; the order of the rows stays the same.
    """

    def __init__(self, pipeline: Pipeline, step: Step) -> None:
        self._pipeline, self._step = pipeline, step

    def _then(self, name: str, step: Step, *others: Flow) -> Flow:
        return self._pipeline._add(name, step, self, *others)

    def named(self, name: str) -> Flow:
        """Give the last step another name in reports and errors."""
        steps = self._pipeline._steps
        if steps.get(name, self._step) is not self._step:
            raise InputError(f"two steps are named {name!r}")
        self._step.name = name
        self._pipeline._steps = {step.name: step for step in steps.values()}
        return self

    def filter(self, condition: Expression | RowFunction, *, parallel: int = 1) -> Flow:
        if isinstance(condition, Expression):
            return self._then("filter", streaming.Filter(condition))
        return self._then(f"filter {name_of(condition)}", streaming.FilterRows(condition, parallel))

    def derive(self, columns: Mapping[str, object] | None = None, /, *, parallel: int = 1, **named: object) -> Flow:
        """Add or replace columns, one after another. Each is an expression, a row function or a constant."""
        flow = self
        for name, value in {**(columns or {}), **named}.items():
            step = streaming.DeriveRows(name, value, parallel) if callable(value) else streaming.Derive(name, value)
            flow = flow._then(f"derive {name}", step)
        return flow

    def map(self, function: RowFunction, *, types: Types | None = None, parallel: int = 1) -> Flow:
        """Replace each row with what the function gives: a dict, None to drop it, or a list or generator of dicts."""
        return self._then(f"map {name_of(function)}", streaming.MapRows(function, parallel, types))

    def map_batches(self, function: Callable[[pa.RecordBatch], Any]) -> Flow:
        """Replace each Arrow batch with the batch, table or data frame that the function gives."""
        return self._then(f"map {name_of(function)}", streaming.MapBatches(function))

    def select(self, *columns: str) -> Flow:
        return self._then("select", streaming.Select(partial(streaming.keeping, read_names("columns", columns))))

    def drop(self, *columns: str) -> Flow:
        return self._then("drop", streaming.Select(partial(streaming.dropping, read_names("columns", columns))))

    def rename(self, new_names: Mapping[str, str]) -> Flow:
        return self._then("rename", streaming.Select(partial(streaming.renaming, new_names)))

    def fork(self, branches: int = 2) -> tuple[Flow, ...]:
        """Each branch gets every row."""
        return (self,) * read_count("branches", branches, most=MAX_STEPS)

    def union(self, *others: Flow) -> Flow:
        """These rows, and then those of each other flow. Columns are matched by name, and missing ones are null."""
        return self._then("union", streaming.Union(), *others)

    def sort(self, by: str | Sequence[str], *more: str, descending: bool | Sequence[bool] = False) -> Flow:
        """Equal rows keep their order, and nulls come last."""
        return self._then("sort", Sort([*read_names("sort's keys", by), *more], descending))

    def join(
        self, other: Flow, on: str | Sequence[str] | Mapping[str, str], *, how: str = "inner", suffix: str = "_right"
    ) -> Flow:
        """`on` may map this flow's columns to the other's. `how` is inner, left, right, full, semi or anti."""
        return self._then("join", Join(on, how, suffix), other)

    def aggregate(self, by: str | Sequence[str] = (), **results: str | tuple[str, str]) -> Flow:
        """As in `aggregate("country", orders="count", revenue=("total", "sum"))`. Groups keep their first order."""
        return self._then("aggregate", Aggregate(by, results))

    def write_csv(self, path: FilePath, *, separator: str | None = None, for_spreadsheet: bool = False) -> None:
        """`for_spreadsheet` adds a byte-order mark, and an apostrophe before text that would run as a formula."""
        self._then(f"write {Path(path).name}", WriteCsv(path, separator, for_spreadsheet))

    def write_parquet(self, path: FilePath) -> None:
        self._then(f"write {Path(path).name}", WriteParquet(path))

    def write_sql(
        self, table: str, connection: Connection, *, replace: bool = False, allow_empty: bool = False
    ) -> None:
        """Add the rows to a table that exists. `replace` first deletes its rows, in the same transaction.

        No rows at all replace a table's only with `allow_empty`, since that is more often a broken export.
        """
        self._then(f"write {table}", WriteSql(table, connection, replace, allow_empty))

    def for_each(self, function: RowFunction, *, parallel: int = 1) -> None:
        """Call a row function as rows arrive. Unlike the other sinks, this cannot be undone if the run fails."""
        self._then(f"for each {name_of(function)}", ForEach(function, parallel))

    def collect(self) -> Collected:
        collected = Collected()
        self._then("collect", collected)
        return collected
