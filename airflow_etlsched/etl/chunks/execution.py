"""One try of a job in this process, from its progress and workers to its results."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .crew import Crew, Threads
from .dispatch import Dispatcher
from .feed import Feed
from .job import Job, Reduce
from .progress import Progress
from .sizing import BatchTimings, Timings
from .worker import Board, Worker

log = logging.getLogger(__name__)


@dataclass
class Outcome:
    value: Any  # what `reduce` gave
    rows: int
    rows_out: int
    met_until: bool


def timings_for(job: Job) -> Timings:
    return BatchTimings() if job.batched else Timings()


def execute(
    job: Job,
    rows: Iterable[Any],
    reduce: Reduce,
    progress: Progress,
    *,
    parallel: int = 1,
    processes: bool = False,
    first_index: int = 0,
    scratch: Path | None = None,
    timings: Timings | None = None,
) -> Outcome:
    finished = False
    with ExitStack() as cleanup:
        cleanup.callback(lambda: progress.close(finished))
        if job.scratch and not scratch:
            home = progress.folder or cleanup.enter_context(tempfile.TemporaryDirectory(prefix="etlsched-"))
            scratch = Path(home, "scratch")
        if isinstance(rows, Sized):
            parallel = max(min(parallel, len(rows)), 1)
        board = Board(parallel)
        crew = _crew(parallel, processes)([Worker(job, board, seat, parallel, scratch) for seat in range(parallel)])
        cleanup.callback(crew.dismiss)
        crew.start()  # before the input is opened: a fork must not copy its connection or its threads' locks
        feed = Feed(rows, progress, first_index)
        cleanup.callback(feed.close)
        cleanup.callback(board.abandon)
        dispatcher = Dispatcher(job, feed, crew, board, progress, timings or timings_for(job))
        results = Results(dispatcher.results())
        value = results.reduced(reduce)
        finished = True
    if progress.rows_restored:
        log.info("etlsched: %s rows were finished by an earlier try", f"{progress.rows_restored:,}")
    done = dispatcher.position - first_index
    # Work that gives nothing back, or one result for a batch, is taken to have passed every row on.
    return Outcome(value, done, done if job.batched else results.count or done, dispatcher.met_until)


def _crew(parallel: int, processes: bool) -> type[Crew]:
    if processes:
        from .processes import Processes

        return Processes
    return Threads if parallel > 1 else Crew


class Results:
    """Sees to it that every row is done and every failure raised, whatever `reduce` does with its iterator."""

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
