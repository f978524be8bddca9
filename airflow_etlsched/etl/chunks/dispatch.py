"""Hands pieces to workers as they free up, and gives their results back in the order of the rows."""

from __future__ import annotations

import math
import sys
from collections.abc import Generator
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from ...core.parsing import shown
from ..fields import name_of
from ..task import is_verdict
from .crew import Crew
from .errors import Abandoned, RowFailed, SdkInForkedWorker, WorkerDied
from .feed import Done, Feed, Piece
from .job import Job
from .progress import Progress
from .sizing import Timings
from .worker import Board, Order, Reply

NEVER = sys.maxsize
AHEAD_ROWS = 100_000  # how far the work may get past a slow row, since all those results wait for it


@dataclass(slots=True)
class Seat:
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

    def __init__(self, job: Job, feed: Feed, crew: Crew, board: Board, progress: Progress, timings: Timings) -> None:
        self._job, self._feed, self._crew, self._board, self._progress = job, feed, crew, board, progress
        self._timings = timings
        self._seats = [Seat(number) for number in range(len(crew.workers))]
        self._done: dict[int, Done] = {}
        self._failures: list[Failure] = []
        self._end = NEVER  # just past the first row that met `until`
        self._next_start = 0.0
        self.position = feed.position  # of the next result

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
            if any(seat.piece for seat in self._seats) or self._may_start():
                if answer := self._crew.receive(self._wait()):
                    self._accept(*answer)
            elif not any(seat.is_open for seat in self._seats):
                break
        if failures := [failure for failure in self._failures if min(failure.lost_from, self.position) < self._end]:
            raise min(failures, key=lambda failure: failure.index).error
        if self._feed.error and not self.met_until:
            raise self._feed.error

    def _may_start(self) -> bool:
        start = self._feed.next_start
        ahead = max(AHEAD_ROWS, 2 * len(self._seats) * self._piece_size()[0])
        return start is not None and start < min(self._board.stop, self.position + ahead) and bool(self._seats)

    def _wait(self) -> float | None:
        """How long to wait for a reply: until one comes, unless a free worker could start something before."""
        if self._may_start() and not all(seat.piece for seat in self._seats):
            return max(self._next_start - perf_counter(), 0.0)
        return None

    def _restore(self) -> None:
        if self._feed.next_start == self._feed.position and self._may_start() and (done := self._feed.restore()):
            if is_last := self._job.is_last:
                met = next((number for number, result in enumerate(done.results) if is_last(result)), None)
                if met is not None:
                    done = done if self._job.batched else Done(done.start, met + 1, done.results[: met + 1])
                    self._end_at(done.start + done.count)
            self._done[done.start] = done

    def _hand_out(self) -> None:
        if self._job.pause:
            self._feed.read_ahead(1, math.inf)  # so as not to pause after the last row
        # A worker whose chunk is open comes first: it has no setup to pay.
        for seat in sorted((seat for seat in self._seats if not seat.piece), key=lambda seat: not seat.is_open):
            if not self._may_start():
                if seat.is_open:
                    self._send(seat, Piece(self.position, [], []), close=True)
            elif perf_counter() >= self._next_start and (piece := self._next_piece()):
                if self._job.pause and self._job.setup and not seat.is_open:
                    # The pause is between calls of the work, so a setup must not come between it and its call.
                    self._feed.give_back(piece)
                    piece = Piece(piece.start, [], [])
                self._next_start = perf_counter() + self._job.pause
                self._send(seat, piece)

    def _piece_size(self) -> tuple[int, float]:
        job = self._job
        if job.pause and not job.batched:
            return 1, math.inf
        return (job.chunk_size, math.inf) if job.chunk_size else self._timings.piece(job.chunk_limit)

    def _next_piece(self) -> Piece | None:
        count, seconds = self._piece_size()
        workers, fixed = len(self._seats), self._job.chunk_size
        # A batch cannot be handed back, so the end of the input must be in sight before the last ones are cut.
        self._feed.read_ahead(count * workers if self._job.batched and not fixed and count > 1 else count, seconds)
        if not fixed and (left := self._feed.left) is not None:
            in_hand = [(len(seat.piece.rows), perf_counter() - seat.since) for seat in self._seats if seat.piece]
            count = min(count, self._timings.fair_share(left, in_hand, workers))
        return self._feed.take(count)

    def _send(self, seat: Seat, piece: Piece, close: bool = False) -> None:
        seat.piece, seat.since = piece, perf_counter()
        self._crew.send(seat.number, Order(piece.start, list(piece.rows), close))

    def _accept(self, number: int, reply: Reply) -> None:
        seat = next(seat for seat in self._seats if seat.number == number)
        assert seat.piece
        finished, rest = seat.piece.split(reply.count)
        seat.piece, seat.is_open = None, reply.is_open
        self._timings.setup_seconds = reply.setup_seconds
        if reply.settled and seat.unsettled_from < NEVER:
            self._progress.settle(number)
            seat.unsettled_from = NEVER
        if reply.count:
            self._timings.add(reply.count, reply.seconds)
            self._done[finished.start] = Done(finished.start, reply.count, reply.results)
            self._progress.save(finished.start, finished.marks, reply.results, None if reply.settled else number)
            if not reply.settled:
                seat.unsettled_from = min(finished.start, seat.unsettled_from)
        if reply.is_last:
            self._end_at(rest.start)
        if reply.error:
            self._fail(seat, rest, reply)
        else:
            self._feed.give_back(rest)

    def _end_at(self, index: int) -> None:
        self._end = min(self._end, index)
        self._board.stop_at(index)

    def _fail(self, seat: Seat, rest: Piece, reply: Reply) -> None:
        """Earlier rows go on, so that the failure that is raised does not depend on who was quicker."""
        error = reply.error
        assert error
        if not isinstance(error, Exception | SystemExit | SdkInForkedWorker | Abandoned):
            raise error  # Ctrl-C, or the task's timeout
        lost_from = min(rest.start, seat.unsettled_from)
        self._progress.discard(seat.number)
        seat.unsettled_from = NEVER
        if isinstance(error, WorkerDied):
            self._seats.remove(seat)
            if 0 <= (reached := self._board.row_of(seat.number) - rest.start) < len(rest.rows):
                rest = rest.split(reached)[1]
        if reply.failed_in == "teardown" or not rest.rows:
            rest = Piece(lost_from, [], [])
        self._board.stop_at(rest.start)
        if not is_verdict(error):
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
            where = f"{name_of(self._job.work)} failed on row {number:,}, {shown(row)}"
        failure = RowFailed(f"{where}: {type(cause).__name__}: {cause}", piece.start, row)
        failure.__cause__ = cause
        return failure
