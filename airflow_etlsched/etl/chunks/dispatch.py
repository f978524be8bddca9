"""Hands pieces (runs of consecutive rows) to workers as they free up, and gives back the results in row order."""

from __future__ import annotations

import math
import sys
from collections.abc import Generator
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from ..parameters import described, name_of
from ..task import is_airflow_signal
from .checkpoints import Checkpoints
from .errors import Abandoned, RowFailed, SdkInForkedWorker, WorkerDied
from .job import ChunkJob
from .row_source import Done, Piece, RowSource
from .sizing import Timings
from .worker import Order, Reply, SharedCounters
from .worker_pool import WorkerPool

NEVER = sys.maxsize
AHEAD_ROWS = 100_000  # how far the work may get past a slow row, since all those results wait for it


@dataclass(slots=True)
class Slot:
    number: int
    piece: Piece | None = None  # what its worker is busy with
    since: float = 0.0
    is_open: bool = False
    unsettled_from: int = NEVER  # the first row that a rollback would undo


@dataclass(slots=True)
class Failure:
    index: int
    lost_from: int
    error: BaseException


class Dispatcher:
    """The outcome is that of a plain loop: the results up to the first row that fails or meets `until`."""

    def __init__(
        self,
        job: ChunkJob,
        source: RowSource,
        pool: WorkerPool,
        shared: SharedCounters,
        progress: Checkpoints,
        timings: Timings,
    ) -> None:
        self._job, self._source, self._pool, self._shared, self._progress = job, source, pool, shared, progress
        self._timings = timings
        self._slots = [Slot(number) for number in range(len(pool.workers))]
        self._done: dict[int, Done] = {}
        self._failures: list[Failure] = []
        self._end = NEVER  # just past the first row that met `until`
        self._next_start = 0.0
        self.position = source.position  # of the next result

    @property
    def met_until(self) -> bool:
        return self._end < NEVER

    def results(self) -> Generator[Any, None, None]:
        while True:
            self._restore()
            while self.position < self._end and (done := self._done.pop(self.position, None)):
                self.position += done.count
                yield from done.results
            self._hand_out()
            if any(slot.piece for slot in self._slots) or self._may_start():
                if answer := self._pool.receive(self._wait()):
                    self._accept(*answer)
            elif not any(slot.is_open for slot in self._slots):
                break
        if failures := [failure for failure in self._failures if min(failure.lost_from, self.position) < self._end]:
            raise min(failures, key=lambda failure: failure.index).error
        if self._source.error and not self.met_until:
            raise self._source.error

    def _may_start(self) -> bool:
        start = self._source.next_start
        ahead = max(AHEAD_ROWS, 2 * len(self._slots) * self._piece_size()[0])
        return start is not None and start < min(self._shared.stop, self.position + ahead) and bool(self._slots)

    def _wait(self) -> float | None:
        """How long to wait for a reply: until one comes, unless a free worker could start something before."""
        if self._may_start() and not all(slot.piece for slot in self._slots):
            return max(self._next_start - perf_counter(), 0.0)
        return None

    def _restore(self) -> None:
        if self._source.next_start == self._source.position and self._may_start() and (done := self._source.restore()):
            if is_last := self._job.is_last:
                met = next((number for number, result in enumerate(done.results) if is_last(result)), None)
                if met is not None:
                    done = done if self._job.batched else Done(done.start, met + 1, done.results[: met + 1])
                    self._end_at(done.start + done.count)
            self._done[done.start] = done

    def _hand_out(self) -> None:
        if self._job.pause:
            self._source.read_ahead(1, math.inf)  # so as not to pause after the last row
        # Workers with an open chunk are served first, since they need not run the setup again.
        for slot in sorted((slot for slot in self._slots if not slot.piece), key=lambda slot: not slot.is_open):
            if not self._may_start():
                if slot.is_open:
                    self._send(slot, Piece(self.position, [], []), close=True)
            elif perf_counter() >= self._next_start and (piece := self._next_piece()):
                if self._job.pause and self._job.setup and not slot.is_open:
                    # The pause is between calls of the work, so a setup must not come between it and its call.
                    self._source.give_back(piece)
                    piece = Piece(piece.start, [], [])
                self._next_start = perf_counter() + self._job.pause
                self._send(slot, piece)

    def _piece_size(self) -> tuple[int, float]:
        job = self._job
        if job.pause and not job.batched:
            return 1, math.inf
        return (job.chunk_size, math.inf) if job.chunk_size else self._timings.piece(job.chunk_limit)

    def _next_piece(self) -> Piece | None:
        count, seconds = self._piece_size()
        workers, fixed = len(self._slots), self._job.chunk_size
        # A batch cannot be split once it is sent, so read far enough ahead to share the last rows evenly.
        self._source.read_ahead(count * workers if self._job.batched and not fixed and count > 1 else count, seconds)
        if not fixed and (left := self._source.left) is not None:
            in_hand = [(len(slot.piece.rows), perf_counter() - slot.since) for slot in self._slots if slot.piece]
            count = min(count, self._timings.fair_share(left, in_hand, workers))
        return self._source.take(count)

    def _send(self, slot: Slot, piece: Piece, close: bool = False) -> None:
        slot.piece, slot.since = piece, perf_counter()
        self._pool.send(slot.number, Order(piece.start, list(piece.rows), close))

    def _accept(self, number: int, reply: Reply) -> None:
        slot = next(slot for slot in self._slots if slot.number == number)
        assert slot.piece
        finished, rest = slot.piece.split(reply.count)
        slot.piece, slot.is_open = None, reply.is_open
        self._timings.setup_seconds = reply.setup_seconds
        if reply.settled and slot.unsettled_from < NEVER:
            self._progress.settle(number)
            slot.unsettled_from = NEVER
        if reply.count:
            self._timings.add(reply.count, reply.seconds)
            self._done[finished.start] = Done(finished.start, reply.count, reply.results)
            self._progress.save(finished.start, finished.marks, reply.results, None if reply.settled else number)
            if not reply.settled:
                slot.unsettled_from = min(finished.start, slot.unsettled_from)
        if reply.is_last:
            self._end_at(rest.start)
        if reply.error:
            self._fail(slot, rest, reply)
        else:
            self._source.give_back(rest)

    def _end_at(self, index: int) -> None:
        self._end = min(self._end, index)
        self._shared.stop_at(index)

    def _fail(self, slot: Slot, rest: Piece, reply: Reply) -> None:
        """Records a failure. Earlier rows still run, so the error that is raised does not depend on timing."""
        error = reply.error
        assert error
        if not isinstance(error, Exception | SystemExit | SdkInForkedWorker | Abandoned):
            raise error  # Ctrl-C, or the task's timeout
        lost_from = min(rest.start, slot.unsettled_from)
        self._progress.discard(slot.number)
        slot.unsettled_from = NEVER
        if isinstance(error, WorkerDied):
            self._slots.remove(slot)
            if 0 <= (reached := self._shared.row_of(slot.number) - rest.start) < len(rest.rows):
                rest = rest.split(reached)[1]
        if reply.failed_in == "teardown" or not rest.rows:
            rest = Piece(lost_from, [], [])
        self._shared.stop_at(rest.start)
        if not is_airflow_signal(error):
            error = self._named(error, reply.failed_in, rest)
        self._failures.append(Failure(rest.start, lost_from, error))

    def _named(self, cause: BaseException, failed_in: str, piece: Piece) -> RowFailed:
        number, row = piece.start + 1, piece.rows[0] if piece.rows else None
        if failed_in != "work":
            where = f"the {failed_in} of the chunk from row {number:,} on failed"
        elif not piece.rows:
            where = f"the chunk from row {number:,} on failed"
        elif self._job.batched:
            where = f"{name_of(self._job.work)} failed on rows {number:,} to {piece.start + len(piece.rows):,}"
            row = piece.rows
        else:
            where = f"{name_of(self._job.work)} failed on row {number:,} {described(row)}"
        failure = RowFailed(f"{where}: {type(cause).__name__}: {cause}", piece.start, row)
        failure.__cause__ = cause
        return failure
