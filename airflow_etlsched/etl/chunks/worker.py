"""One worker's side of a job, the same in a thread and in a process.

A chunk is the rows that share one setup. It is not cut beforehand: a worker keeps its chunk open and is sent piece
after piece, until the setup has paid off or the time limit is near. So no setup is spent on measuring, and slow rows
cannot leave one worker with a long chunk while the others idle.
"""

from __future__ import annotations

import math
import mmap
import shutil
import sys
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

from ..task import as_worker
from .errors import Abandoned
from .job import SCRATCH, ChunkJob
from .sizing import LIMIT_SHARE, PAYOFF, PIECE_SECONDS

OVERRUN = 3  # times the usual time for a piece, after which its other rows are handed back


class SharedCounters:
    """Numbers that forked workers share with their parent. There is no lock, since a killed worker could keep it."""

    STOP, ABANDONED, FIRST_SLOT = range(3)

    def __init__(self, workers: int) -> None:
        self.cells = memoryview(mmap.mmap(-1, 8 * (self.FIRST_SLOT + workers))).cast("q")
        self.cells[self.STOP] = sys.maxsize

    @property
    def stop(self) -> int:
        """No row at this index or a later one may start."""
        return self.cells[self.STOP]

    def stop_at(self, index: int) -> None:
        self.cells[self.STOP] = min(self.stop, index)

    def abandon(self) -> None:
        self.cells[self.ABANDONED], self.cells[self.STOP] = 1, 0

    def row_of(self, slot: int) -> int:
        return self.cells[self.FIRST_SLOT + slot]


@dataclass(slots=True)
class Order:
    start: int
    rows: list[Any]  # none, to open or close a chunk and no more
    close: bool = False


@dataclass(slots=True)
class Reply:
    count: int = 0  # the rows that were done, from the first on
    results: list[Any] = field(default_factory=list)
    seconds: float = 0.0  # on those rows
    setup_seconds: float = 0.0  # for opening and closing a chunk, as last measured
    is_last: bool = False  # `until` held for the last result
    is_open: bool = False
    settled: bool = False  # nothing that this worker has done so far can be rolled back any more
    error: BaseException | None = None
    failed_in: str = ""  # "setup", "work" or "teardown"


class Worker:
    def __init__(self, job: ChunkJob, shared: SharedCounters, slot: int, workers: int, scratch: Path | None) -> None:
        self._job, self._shared, self._slot, self._scratch = job, shared, slot, scratch
        self._wait_between = job.pause * workers
        self._leading: tuple[Any, ...] | None = None  # what the setup gave, while a chunk is open
        self._manager: AbstractContextManager[Any] | None = None
        self._opened = self._setup_seconds = self._teardown_seconds = self._slowest = self._worked = 0.0
        self._rows = 0

    def handle(self, order: Order) -> Reply:
        reply = Reply()
        try:
            with as_worker():
                self._serve(order, reply)
        except BaseException as error:
            reply.error, reply.settled = error, self._manager is None and reply.failed_in != "teardown"
            self.abandon(error)
        else:
            reply.settled = self._manager is None
        reply.is_open = self._leading is not None
        reply.setup_seconds = self._setup_seconds + self._teardown_seconds
        return reply

    def abandon(self, error: BaseException | None = None) -> None:
        manager, self._manager, self._leading = self._manager, None, None
        if manager:
            error = error or Abandoned()
            with suppress(Exception):  # the error that brought us here says more
                manager.__exit__(type(error), error, error.__traceback__)

    def _serve(self, order: Order, reply: Reply) -> None:
        # After a long wait for this order, the open chunk may have no time left for its rows.
        if not order.close and not (self._rows and self._is_late()):
            if self._leading is None:
                reply.failed_in = "setup"
                self._open()
            if not order.rows:
                return
            reply.failed_in = "work"
            self._work(order, reply)
            if self._shared.cells[SharedCounters.ABANDONED]:
                raise Abandoned
            if not self._is_due():
                return
        reply.failed_in = "teardown"
        self._close()

    def _open(self) -> None:
        self._opened, self._worked, self._rows = perf_counter(), 0.0, 0
        self._slowest /= 2  # one slow row is forgotten in time
        leading: tuple[Any, ...] = ()
        if self._job.open_chunk:
            made = self._job.open_chunk()
            if isinstance(made, AbstractContextManager):
                made, self._manager = made.__enter__(), made
            leading = (made,)
        self._leading, self._setup_seconds = leading, perf_counter() - self._opened

    def _close(self) -> None:
        manager, self._manager, self._leading, self._rows = self._manager, None, None, 0
        if manager:
            began = perf_counter()
            manager.__exit__(None, None, None)
            self._teardown_seconds = perf_counter() - began

    def _seconds_left(self) -> float:
        return self._opened + LIMIT_SHARE * self._job.chunk_limit - self._teardown_seconds - perf_counter()

    def _is_late(self, after: float = 0.0) -> bool:
        return self._seconds_left() < self._slowest + after

    def _is_due(self) -> bool:
        job = self._job
        if not job.setup or self._is_late(self._wait_between):
            return True
        if job.chunk_size:
            return self._rows >= job.chunk_size or not job.pause
        return self._worked >= max(PAYOFF * (self._setup_seconds + self._teardown_seconds), PIECE_SECONDS)

    def _work(self, order: Order, reply: Reply) -> None:
        job, cells, results, leading = self._job, self._shared.cells, reply.results, self._leading or ()
        call, is_last, slot, stop = job.call, job.is_last, SharedCounters.FIRST_SLOT + self._slot, SharedCounters.STOP
        keywords: dict[str, Any] = {}
        began = before = perf_counter()
        hand_back = math.inf if job.chunk_size else began + OVERRUN * PIECE_SECONDS
        deadline, slowest = began + self._seconds_left(), self._slowest
        try:
            for index, row in enumerate([order.rows] if job.batched else order.rows, order.start):
                if index >= cells[stop]:
                    break
                cells[slot] = index
                if self._scratch:
                    keywords[SCRATCH] = _fresh_folder(self._scratch / str(index))
                result = call(row, leading, keywords)
                reply.is_last = bool(is_last and is_last(result))
                results.append(result)
                if reply.is_last:
                    self._shared.stop_at(index + 1)
                now = perf_counter()
                if now - before > slowest:
                    slowest = now - before
                if now > hand_back or now + slowest > deadline or reply.is_last:
                    break
                before = now
        finally:
            reply.count = len(results) * (len(order.rows) if job.batched else 1)
            reply.seconds = perf_counter() - began
            self._slowest = slowest
            self._worked += reply.seconds
            self._rows += reply.count


def _fresh_folder(path: Path) -> Path:
    if path.exists():  # from an earlier try
        shutil.rmtree(path)
    path.mkdir(parents=True)
    return path
