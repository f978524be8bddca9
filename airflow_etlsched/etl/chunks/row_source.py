"""The rows that are still to do, read from the input no sooner than they are needed."""

from __future__ import annotations

import math
from bisect import insort
from collections.abc import Iterable, Sized
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter
from time import perf_counter
from typing import Any

from .checkpoints import Checkpoints


@dataclass(slots=True)
class Piece:
    """Consecutive rows. `marks` are their digests, taken when they are read because the work may change them."""

    start: int
    rows: list[Any]
    marks: list[bytes]

    def split(self, count: int) -> tuple[Piece, Piece]:
        return (
            Piece(self.start, self.rows[:count], self.marks[:count]),
            Piece(self.start + count, self.rows[count:], self.marks[count:]),
        )


@dataclass(slots=True)
class Done:
    start: int
    count: int
    results: list[Any]


def own_copy(row: Any) -> Any:
    """Copies a row, because a generator may yield the same dict or list again with other values."""
    return row.copy() if type(row) in (dict, list) else row


class RowSource:
    def __init__(self, rows: Iterable[Any], progress: Checkpoints, first_index: int) -> None:
        self.position = first_index  # of the next row in the input
        self.ended = False
        self.error: Exception | None = None  # what the input raised at `position`
        self._end = first_index + len(rows) if isinstance(rows, Sized) else None
        self._rows = iter(rows)
        self._progress = progress
        self._waiting: list[Piece] = []

    @property
    def next_start(self) -> int | None:
        """The index of the first row that `take` would give; None at the end of the input."""
        return self._waiting[0].start if self._waiting else None if self.ended else self.position

    @property
    def left(self) -> int | None:
        if self._end is None and not self.ended:
            return None
        return self._rows_waiting() + (0 if self.ended or self._end is None else max(self._end - self.position, 0))

    def restore(self) -> Done | None:
        """The results of the next rows, if an earlier try finished these very rows."""
        if self.ended or not (count := self._progress.rows_saved_at(self.position)):
            return None
        piece = self._read(count, math.inf)
        if (results := self._progress.restore(piece.start, piece.marks)) is not None:
            return Done(piece.start, count, results)
        self.give_back(piece)
        return None

    def read_ahead(self, count: int, seconds: float) -> None:
        """Until `count` rows wait, or a slow input has taken `seconds`, or finished rows come next."""
        count = min(count - self._rows_waiting(), self._progress.next_saved(self.position) - self.position)
        if count > 0 and not self.ended:
            self.give_back(self._read(count, seconds))

    def take(self, count: int) -> Piece | None:
        if not self._waiting:
            return None
        taken, rest = self._waiting.pop(0).split(count)
        self.give_back(rest)
        return taken

    def give_back(self, piece: Piece) -> None:
        if not piece.rows:
            return
        if self._waiting and (last := self._waiting[-1]).start + len(last.rows) == piece.start:
            last.rows += piece.rows
            last.marks += piece.marks
        else:
            insort(self._waiting, piece, key=attrgetter("start"))

    def close(self) -> None:
        if hasattr(self._rows, "gi_frame"):  # a generator, which may hold a file or a cursor
            self._rows.close()  # type: ignore[attr-defined]

    def _rows_waiting(self) -> int:
        return sum(len(piece.rows) for piece in self._waiting)

    def _read(self, count: int, seconds: float) -> Piece:
        rows: list[Any] = []
        give_up = perf_counter() + seconds
        try:
            for row in islice(self._rows, count):
                rows.append(row if self._end is not None else own_copy(row))
                if perf_counter() > give_up:
                    break
            else:
                self.ended = len(rows) < count
        except Exception as error:
            self.ended, self.error = True, error
        self.position += len(rows)
        return Piece(self.position - len(rows), rows, self._progress.marks(rows))
