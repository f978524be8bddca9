"""Laying tasks out on a pool's slots, for a Gantt chart."""

from __future__ import annotations

import math
from collections.abc import Sequence
from heapq import heappop, heappush
from typing import Protocol, TypeVar


class Span(Protocol):
    start: float
    end: float
    slots: int


Row = TypeVar("Row", bound=Span)


def stack(rows: Sequence[Row]) -> list[tuple[Row, int, int]]:
    """Give each task, in order of start, slots to be drawn on: (task, first, how many). A wide one may be split."""
    free = [(0, math.inf)]  # ranges of slots
    busy: list[tuple[float, int, int]] = []
    pieces = []
    for row in rows:
        while busy and busy[0][0] <= row.start + 1e-6:
            heappush(free, heappop(busy)[1:])
        needed = row.slots
        while needed:
            first, count = heappop(free)
            while free and free[0][0] == first + count:
                count += heappop(free)[1]
            taken = int(min(count, needed))
            if count > taken:
                heappush(free, (first + taken, count - taken))
            heappush(busy, (row.end, first, taken))
            pieces.append((row, first, taken))
            needed -= taken
    return pieces
