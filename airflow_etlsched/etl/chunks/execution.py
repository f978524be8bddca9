"""One try of a job in this process, from its progress and workers to its results."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .checkpoints import Checkpoints
from .dispatch import Dispatcher
from .job import ChunkJob, Reduce
from .row_source import RowSource
from .sizing import BatchTimings, Timings
from .worker import SharedCounters, Worker
from .worker_pool import ThreadPool, WorkerPool

log = logging.getLogger(__name__)


@dataclass
class JobResult:
    value: Any  # what `reduce` gave
    rows: int
    rows_out: int
    met_until: bool


def timings_for(job: ChunkJob) -> Timings:
    return BatchTimings() if job.batched else Timings()


def execute(
    job: ChunkJob,
    rows: Iterable[Any],
    reduce: Reduce,
    progress: Checkpoints,
    *,
    parallel: int = 1,
    processes: bool = False,
    first_index: int = 0,
    scratch: Path | None = None,
    timings: Timings | None = None,
) -> JobResult:
    finished = False
    with ExitStack() as cleanup:
        cleanup.callback(lambda: progress.close(finished))
        if job.scratch and not scratch:
            home = progress.folder or cleanup.enter_context(tempfile.TemporaryDirectory(prefix="etlsched-"))
            scratch = Path(home, "scratch")
        if isinstance(rows, Sized):
            parallel = max(min(parallel, len(rows)), 1)
        shared = SharedCounters(parallel)
        pool = _pool(parallel, processes)([Worker(job, shared, slot, parallel, scratch) for slot in range(parallel)])
        cleanup.callback(pool.shut_down)
        pool.start()  # before the input is opened: a fork must not copy its connection or its threads' locks
        source = RowSource(rows, progress, first_index)
        cleanup.callback(source.close)
        cleanup.callback(shared.abandon)
        dispatcher = Dispatcher(job, source, pool, shared, progress, timings or timings_for(job))
        results = Results(dispatcher.results())
        value = results.reduced(reduce)
        finished = True
    if progress.rows_restored:
        log.info("etlsched: %s rows were finished by an earlier try", f"{progress.rows_restored:,}")
    done = dispatcher.position - first_index
    # Work that gives nothing back, or one result for a batch, is taken to have passed every row on.
    return JobResult(value, done, done if job.batched else results.count or done, dispatcher.met_until)


def _pool(parallel: int, processes: bool) -> type[WorkerPool]:
    if processes:
        from .processes import ProcessPool

        return ProcessPool
    return ThreadPool if parallel > 1 else WorkerPool


class Results:
    """Wraps the results, so that every row is done and every failure raised even if `reduce` stops early."""

    def __init__(self, results: Iterator[Any]) -> None:
        self.count = 0  # of those that are not None
        self._results = results
        self._failure: BaseException | None = None

    def reduced(self, reduce: Reduce) -> Any:
        value = reduce(self._watched())
        if isinstance(value, Iterator) and not hasattr(value, "read"):  # it has not looked at the results yet
            value = list(value)
        for _ in self._watched():
            pass
        if self._failure:
            raise self._failure
        return value

    def _watched(self) -> Iterator[Any]:
        try:
            for result in self._results:
                self.count += result is not None
                yield result
        except GeneratorExit:
            raise
        except BaseException as failure:
            self._failure = failure
            raise
