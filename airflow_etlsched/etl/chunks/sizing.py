"""How many rows to hand out at once, from what setup and rows have taken so far."""

from __future__ import annotations

import math
from collections.abc import Iterable

from ...estimates.series import Line, Sample, fit

PAYOFF = 50  # a chunk works this many times as long as its setup took, which so costs 2%
LIMIT_SHARE = 0.9  # of a chunk's time limit that we plan to use
PIECE_SECONDS = 0.05  # long enough to hide the cost of handing a piece over
MAX_PIECE_ROWS = 10_000
MAX_BATCH_ROWS = 100_000
GROWTH = 4
BATCH_GROWTH = 16  # faster, because each batch pays for the setup

TASK_SECONDS = 2.0  # what Airflow takes to start a task
TASK_PAYOFF = 20
MAX_WAVES = 16


class Timings:
    """For work that takes a row at a time. The setup is timed apart from it."""

    def __init__(self) -> None:
        self.rows = 0
        self.seconds = self.setup_seconds = 0.0
        self._next = 1

    def add(self, rows: int, seconds: float) -> None:
        self.rows += rows
        self.seconds += seconds
        # A short piece may be just the last few rows, so it does not limit the size of the next.
        most = min(max(GROWTH * rows, self._next), MAX_PIECE_ROWS)
        self._next = max(1, min(int(PIECE_SECONDS * rows / max(seconds, 1e-9)), most))

    def line(self) -> Line | None:
        return Line(self.setup_seconds, self.seconds / self.rows) if self.rows else None

    def piece(self, limit: float) -> tuple[int, float]:
        """The rows for the next piece, and the seconds that they should take."""
        return self._next, PIECE_SECONDS

    def fair_share(self, left: int, in_hand: Iterable[tuple[int, float]], workers: int) -> int:
        """The most that one worker should take, so that all end together.

        `in_hand` has the rows that each other worker is busy with, and the seconds since it got them.
        """
        if not self.rows:
            return 1
        fixed, rate = self._call_seconds()
        undone = sum(rows * max(1 - seconds / (fixed + rows * rate), 0) for rows, seconds in in_hand if rows)
        share = math.ceil((left + undone) / workers)
        # A remainder that takes less than its own setup would is not split off.
        return left if (left - share) * rate < fixed / 2 else max(share, 1)

    def _call_seconds(self) -> tuple[float, float]:
        """What a piece takes whatever its size, and for each row."""
        return 0.0, max(self.seconds / self.rows, 1e-9)


class BatchTimings(Timings):
    """For work that takes many rows at once, with its setup inside. Batches of two sizes tell the two apart."""

    def __init__(self) -> None:
        super().__init__()
        self._by_size: dict[int, Sample] = {}
        self._largest = 0
        self._latest = (0, 0.0)

    def add(self, rows: int, seconds: float) -> None:
        super().add(rows, seconds)
        self._by_size[rows.bit_length()] = Sample(seconds, rows)
        self._largest = max(self._largest, rows)
        if 2 * rows >= self._latest[0] or seconds > self._latest[1]:
            self._latest = rows, seconds

    def line(self) -> Line | None:
        if (line := fit(list(self._by_size.values()))) is None:
            return None
        rows, seconds = self._latest  # rows may have grown slower than the fit knows
        return Line(line.setup + self.setup_seconds, max(line.rate, (seconds - line.setup) / rows))

    def _call_seconds(self) -> tuple[float, float]:
        return self.line() or super()._call_seconds()

    def piece(self, limit: float) -> tuple[int, float]:
        if not self.rows:
            return 1, PIECE_SECONDS
        rows, seconds = self._latest
        if line := self.line():
            seconds = min(max(PAYOFF * line.setup, PIECE_SECONDS), LIMIT_SHARE**2 * limit - line.setup)
            wanted = seconds / line.rate
        else:  # at worst, all of the time went on rows
            wanted = max(2 * rows, LIMIT_SHARE * limit * rows / max(seconds, 1e-9))
        return max(1, int(min(wanted, BATCH_GROWTH * self._largest, MAX_BATCH_ROWS))), max(seconds, PIECE_SECONDS)


def count_tasks(rows: int, line: Line, parallel: int, limit: float, most: int) -> int:
    """How many mapped tasks to cut `rows` into: whole waves of `parallel`, each long enough to be worth a task."""
    work = rows * line.rate
    waves = min(int(work / parallel / (TASK_PAYOFF * (line.setup + TASK_SECONDS))), MAX_WAVES)
    count = parallel * waves or min(parallel, math.ceil(work / TASK_SECONDS))
    fitting = max(1.0, (LIMIT_SHARE**2 * limit - line.setup) / max(line.rate, 1e-9))
    if (needed := math.ceil(rows / fitting)) > count:
        count = needed if needed < parallel else parallel * math.ceil(needed / parallel)
    return max(1, min(count, rows, most))
