"""The default order's lane: the jobs that are needed to finish one run, in that run and in those that it waits for."""

from __future__ import annotations

import math

from ..model.reason import QueuePlace, RankReason
from ..model.run import Run
from ..queue.lanes import Entry, Lane

WAITED_LONG, LIVE, BACKFILL = range(3)  # tiers
GRID = 2.0**32  # adding and removing it rounds to a microsecond, so that sums neither drift nor depend on their order


class Goal(Lane):
    """A claim's score is minus the longest path from its job's start to the run's end."""

    __slots__ = ("alarm", "handicap", "is_by_path", "needed_place", "own_seconds", "work")

    def __init__(self, run: Run) -> None:
        Lane.__init__(self, run, (run.arrival, run.date, run.key))
        self.work = 0.0  # seconds that its unstarted jobs would keep their pools full
        self.own_seconds = 0.0  # their durations added up, without other runs' jobs
        self.handicap = 0.0  # keeps it behind a larger run of an earlier date
        self.is_by_path = True  # nothing but their paths orders its claims
        self.alarm = math.inf  # when to rate it again if nothing happens to it
        self.needed_place: QueuePlace | None = None  # the promise lets none of its jobs fall behind this

    def entry(self, position: int) -> Entry:
        entry, place = Lane.entry(self, position), self.needed_place
        is_behind = place and (entry.level, entry.tier, entry.score) > (place.level, LIVE, place.score)
        if place and is_behind and entry.reason is not RankReason.SENSOR:
            entry.level, entry.tier, entry.score, entry.reason = place.level, LIVE, place.score, RankReason.MOVED_UP
        return entry

    def span(self) -> float:
        """The time left if it never waits: its longest path, or longer under `max_active_tasks`.

        Measured as of its last event, not as of now, so that the answer does not depend on when it is asked.
        """
        path = -(self.ready[0].score if self.is_by_path else min([claim.score for claim in self.ready]))
        seconds = self.own_seconds
        if self.running:
            last_event = max(self.run.last_end, max([job.since for job in self.running]))
            for job, claim in self.running.items():
                left = job.seconds_left(last_event)
                seconds += left + GRID - GRID
                if (through := left - claim.score - job.shortest) > path:
                    path = through
        return max(path, seconds / (self.run.dag.max_active_tasks or 1))
