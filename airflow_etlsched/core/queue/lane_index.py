"""Each lane's first ready claim, in order. Only the front, which is all that most decisions read, is kept sorted."""

from __future__ import annotations

from bisect import bisect_left, insort
from heapq import heapify, heappop, heappush
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .ordering import Entry

DEPTH = 128  # at first; it grows to what decisions read


class Heads:
    __slots__ = ("_depth", "_limit", "_stale", "back", "front")

    def __init__(self) -> None:
        self.front: list[Entry] = []
        self.back: list[Entry] = []  # a heap of all that is after the front. Stale entries stay until they surface
        self._limit: Entry | None = None  # the last place that belongs to the front
        self._depth = DEPTH
        self._stale = 0

    def add(self, entry: Entry) -> None:
        if self._limit is not None and entry > self._limit:
            heappush(self.back, entry)
            return
        front = self.front
        insort(front, entry)
        if len(front) > 2 * self._depth:
            for later in front[self._depth :]:
                heappush(self.back, later)
            del front[self._depth :]
            self._limit = front[-1]

    def remove(self, entry: Entry) -> None:
        """The caller then clears its lane's `head`."""
        if self._limit is None or not entry > self._limit:
            del self.front[bisect_left(self.front, entry)]
            return
        self._stale += 1
        if 2 * self._stale > len(self.back) + DEPTH:
            self.back = [each for each in self.back if each[-1].head is each and each is not entry]
            heapify(self.back)
            self._stale = 0

    def deepen(self) -> int:
        """Lengthen the front if there is more, and return its length."""
        front, back = self.front, self.back
        wanted = len(front) + 1 + len(front) // 2
        while back and len(front) < wanted:
            entry = heappop(back)
            if entry[-1].head is entry:
                front.append(entry)
                self._limit = entry
            else:
                self._stale -= 1
        if not back:
            self._limit = None
        self._depth = max(self._depth, len(front))
        return len(front)
