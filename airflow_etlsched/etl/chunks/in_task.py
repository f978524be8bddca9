"""`for_every` in one task, or with no Airflow at all."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from ...core.errors import InputError
from ..io.sources import Source, path_of, read_rows
from ..io.sql.database import Database
from ..options import MAX_PARALLEL, Duration, read_count
from ..task import report_counts
from .execution import execute
from .folders import ProgressFolder, open_progress
from .job import ChunkJob, Reduce, Work, read_reduce


def for_every(
    rows: Source,
    work: Work,
    *,
    parallel: int = 1,
    processes: bool = False,
    setup: Callable[[], Any] | None = None,
    chunk_size: int | None = None,
    chunk_limit: Duration | None = None,
    batched: bool = False,
    pause: Duration = 0,
    until: Callable[..., object] | None = None,
    scratch: bool = False,
    reduce: Reduce = list,
    progress: ProgressFolder = False,
    job: str | None = None,
) -> Any:
    """Call `work` for every row, with the row's fields as its parameters, and return the results in order.

    Args:
        rows: An iterable, a `Database`, a `CsvFile`, a table, or the path of a CSV, Parquet, .jsonl or .txt file.
        work: Names the fields that it needs, or `row` for the whole row.
        parallel: How many workers. They are threads, or forked processes with `processes`.
        setup: Called once for each chunk; what it gives is `work`'s first argument. If it is a generator function
            or gives a context manager, that ends with the chunk, and sees the error if the chunk fails.
        chunk_size: Rows in a chunk. By default that follows from how long the setup and the rows take.
        chunk_limit: How long a chunk may last, setup included, such as "20m".
        batched: Call `work` once with a list of rows, not once for each.
        pause: The least time between the starts of two calls.
        until: Called with each result, in the worker. The first for which it is true is the last.
        scratch: Pass each call an empty folder as `scratch`. The folders last until `reduce` is done.
        reduce: Called with an iterator over the results, in the order of the rows. Its value is returned.
        progress: Keep finished chunks, so that the next try skips them: in this folder, or in the task's if True.
            Only for a task that does not undo earlier work, such as by emptying its target.
        job: A name by which the next try knows this job, in place of its code and the variables that it uses.

    Raises:
        RowFailed: It names the first row that failed.
    """
    what = ChunkJob(
        work,
        setup=setup,
        until=until,
        chunk_size=chunk_size,
        chunk_limit=chunk_limit,
        pause=pause,
        batched=batched,
        scratch=scratch,
    )
    parallel, reduce = (
        read_count("parallel", parallel, most=MAX_PARALLEL),
        read_reduce(reduce),
    )
    if job and not progress:
        raise InputError("`job` names the saved progress, so pass `progress` too")
    outcome = execute(
        what,
        read_rows(rows),
        reduce,
        open_progress(progress, what, job, _source(rows), until_task_ends=True),
        parallel=parallel,
        processes=processes,
    )
    report_counts(outcome.rows, outcome.rows_out)
    return outcome.value


def _source(rows: Source) -> object:
    """Where the rows come from, as far as that has a name."""
    if isinstance(rows, Database):
        return rows.identity
    return (path := path_of(rows)) and os.path.abspath(path)
