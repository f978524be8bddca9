"""The lanes that have ready jobs, in the order of their first ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from heapq import heappop, heappush

from sortedcontainers import SortedList

from .lanes import HIDDEN, Entry, Lane

# Given a lane and a position in it: the first position from there whose job could still start or reserve, if any.
Skip = Callable[[Lane, int], int | None]


class LaneIndex:
    __slots__ = ("_heads",)

    def __init__(self) -> None:
        self._heads: SortedList[Entry] = SortedList()

    def remove(self, lane: Lane) -> None:
        if lane.head is not None:
            self._heads.remove(lane.head)
            lane.head = None

    def update(self, lane: Lane) -> None:
        head = lane.entry(0) if lane.ready and lane.tier != HIDDEN else None
        if head != lane.head:
            self.remove(lane)
            if head is not None:
                lane.head = head
                self._heads.add(head)

    def first(self) -> Entry | None:
        return next(iter(self._heads), None)

    def walk(self, skip: Skip) -> Iterator[Entry]:
        """Merges the lanes as far as the caller reads, which is seldom far."""
        heads = iter(self._heads)
        head: Entry | None = next(heads, None)
        followers: list[Entry] = []
        while True:
            if head is not None and not (followers and followers[0] < head):
                entry, head = head, next(heads, None)
            elif followers:
                entry = heappop(followers)
            else:
                return
            lane = entry.lane
            position = skip(lane, entry.position)
            if position == entry.position:
                yield entry
                position += 1
            if position is not None and position < len(lane.ready):
                heappush(followers, lane.entry(position))
