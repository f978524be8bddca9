"""The urgent tiers. Each holds the ready jobs that have a latest start for one reason, earliest first.

Such a job passes one of a lower tier only if that one could keep its slot beyond the latest start.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator

from ..model.analysis import job_weight
from ..model.reason import RankReason
from ..model.run import Job, Run
from ..queue.lane_index import LaneIndex, Skip
from ..queue.lanes import Claim, Entry, Lane
from ..state import State

PRECEDENCE = {reason: number for number, reason in enumerate(RankReason)}
# In a pool of up to this many slots, a job that starts may keep the next one waiting until it ends. In a larger pool,
# other slots come free sooner.
FEW_SLOTS = 64


class UrgentTier:
    def __init__(self, state: State, reason: RankReason) -> None:
        self.reason = reason
        self._state = state
        self._times = state.latest_starts.times[reason]
        self._index = LaneIndex()
        self._lanes: dict[Run, Lane] = {}
        self._claims: dict[Job, Claim] = {}
        self._changed: dict[Lane, None] = {}

    def fill(self, run: Run, ready: Iterable[Job]) -> None:
        if run.key in self._times:
            lane = self._lanes[run] = Lane(run, (run.date, *run.key), self.reason)
            lane.ready = sorted(filter(None, map(self._claim, ready)))
            self._changed[lane] = None

    def drop(self, run: Run) -> None:
        if lane := self._lanes.pop(run, None):
            for claim in lane.ready:
                del self._claims[claim.job]
            lane.ready = []
            self._index.remove(lane)

    def on_ready(self, job: Job) -> None:
        if (lane := self._lanes.get(job.run)) and (claim := self._claim(job)):
            insort(lane.ready, claim)
            self._changed[lane] = None

    def on_start(self, job: Job) -> None:
        if claim := self._claims.pop(job, None):
            lane = self._lanes[job.run]
            del lane.ready[bisect_left(lane.ready, claim)]
            self._changed[lane] = None

    def ahead_of(self, others: Iterator[Entry], skip: Skip) -> Iterator[Entry]:
        """`others`, with this tier's jobs put in where they cannot wait."""
        for lane in self._changed:
            self._index.update(lane)
        self._changed = {}
        first = self._index.first()
        return others if first is None else self._merge(first.score, others, skip)

    def _merge(self, earliest: float, others: Iterator[Entry], skip: Skip) -> Iterator[Entry]:
        now, precedence = self._state.now, PRECEDENCE[self.reason]
        # A backfill has no time to meet, so it passes a live run only once its turn has come.
        lead = 0 if self.reason is RankReason.BACKFILL_TURN else FEW_SLOTS
        own, following = None, None
        for other in others:
            job = other.job
            pool = self._state.pools[job.choices[0][0]]
            until = now + job.seconds * min(lead * job.slots / (pool.capacity or 1), 1.0)
            if earliest < until and PRECEDENCE[other.reason] > precedence:
                if own is None:
                    own = self._index.walk(skip)
                    following = next(own, None)
                while following is not None and following.score < until:
                    if _serves_as_well(job, following.job):
                        yield other
                    yield following
                    following = next(own, None)
            yield other

    def _claim(self, job: Job) -> Claim | None:
        times = self._times[job.run.key]
        time = times.get(job.name)
        if time is None and (time := times.get(job.task.task_id)) is None:
            return None
        if job.task.polls and any(need.sure and not need.creates for need in job.run.unmet_needs(job.task)):
            return None  # it could only poll
        claim = self._claims[job] = Claim(0, 0, time, (-job_weight(job), job.name), job)
        return claim


def _serves_as_well(job: Job, due: Job) -> bool:
    """Which of a run's equal jobs gets the earliest latest start is arbitrary, so the usual order may choose."""
    return job.run is due.run and (job.task.tail, job.seconds, job_weight(job)) == (
        due.task.tail,
        due.seconds,
        job_weight(due),
    )
