"""The default order: the run with the least work left goes first, unless a job of an urgent tier cannot wait."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from heapq import heapify, heappop, heappush
from itertools import count
from typing import Any

from msgspec.structs import replace

from ..model.analysis import job_weight
from ..model.dag import DEFAULT_PRIORITY, Dag, Task
from ..model.reason import LatestStarts, QueuePlace, RankReason
from ..model.run import DONE, READY, RUNNING, Job, Run, RunKey
from ..options import PolicyOptions
from ..queue.lane_index import Skip
from ..queue.lanes import Claim, Entry
from ..queue.ordering import Ordering
from ..state import State
from .date_order import DateOrder
from .goals import BACKFILL, GRID, LIVE, WAITED_LONG, Goal
from .priority import declared_priority, keeps_order
from .run_dependencies import jobs_leading_to
from .sizes import AGING, pool_seconds, work_weight
from .tiers import PRECEDENCE, UrgentTier

WIDE = 0.5  # of a pool
BOOST = 2**40  # above any priority_weight
LAST = 1e9  # the score of a sensor that could only poll


class LeastWorkFirst(Ordering):
    """A job's score is its run's size plus its slack in that run, so a longer run's critical task can pass a shorter
    run's task that is not needed yet."""

    def __init__(self, state: State, policy: PolicyOptions) -> None:
        super().__init__(state, policy)
        self._work_weight = work_weight(state)
        self._alarms: list[tuple[float, int, Goal]] = []
        self._alarm_numbers = count()
        self._date_order = DateOrder(lru_cache(maxsize=1024)(self._full_size))
        self._tiers: list[UrgentTier] = []  # the lowest first
        self._places: dict[RunKey, QueuePlace] = {}
        self._tiers_from: LatestStarts | None = None

    def build(self, run: Run) -> list[Any]:
        goal = Goal(run)
        own = [job for job in run.jobs if job.status != DONE]
        by_weight = keeps_order(run, run.jobs)
        if run.needs:
            needed = jobs_leading_to(self.state, run)
        else:
            needed = ((job, job.task.tail + job.seconds, declared_priority(job)) for job in own)
        claims = [self._claim(goal, job, path, priority, by_weight) for job, path, priority in needed]
        self.fill(goal, claims)
        for claim in claims:
            if claim.job.status < RUNNING:
                self._count_work(goal, claim.job, 1)
        if run.scheduled:
            self._date_order.add(goal)
        for tier in self._tiers:
            tier.fill(run, (job for job in own if job.status == READY))
        return [goal]

    def _claim(self, goal: Goal, job: Job, path: float, priority: int, by_weight: bool) -> Claim:
        run, reason = goal.run, None if priority == DEFAULT_PRIORITY else RankReason.WEIGHT
        if job.task.polls and any(need.run_key in self.state.runs for need in job.run.unmet_needs(job.task)):
            path, priority, reason, by_weight = -LAST, min(priority, DEFAULT_PRIORITY), RankReason.SENSOR, False
        elif run.boosted:
            priority, reason = priority + BOOST, RankReason.BOOST
        goal.shared |= job.run is not run
        goal.is_by_path &= reason is None and not by_weight
        order = 0 if not by_weight else -job_weight(job) if job.run is run else -math.inf
        return Claim(math.inf if reason is RankReason.SENSOR else order, -priority, -path, job.key, job, reason)

    def _count_work(self, goal: Goal, job: Job, change: int) -> None:
        seconds = job.shortest * job.count
        goal.work += (self._pool_seconds(job.task, job.slots, seconds) + GRID - GRID) * change
        if job.run is goal.run:
            goal.own_seconds += (seconds + GRID - GRID) * change

    def _pool_seconds(self, task: Task, slots: int, seconds: float) -> float:
        capacity = 0.0
        for pool in task.costs:
            capacity += self.state.pools[pool].capacity
        return pool_seconds(seconds, slots, capacity, self.state.parallelism)

    def _full_size(self, dag: Dag) -> float:
        work = math.fsum(self._pool_seconds(task, task.slots, task.shortest * task.instances) for task in dag.tasks)
        return self._work_weight * work + dag.critical_seconds

    def drop(self, lane: Any) -> None:
        if lane.run.scheduled:
            self._date_order.remove(lane)
        for tier in self._tiers:
            tier.drop(lane.run)
        super().drop(lane)

    def on_ready(self, job: Job) -> None:
        Ordering.on_ready(self, job)
        for tier in self._tiers:
            tier.on_ready(job)

    def on_start(self, job: Job) -> None:
        Ordering.on_start(self, job)
        for goal, _ in self.claims.get(job, ()):
            self._count_work(goal, job, -1)  # type: ignore[arg-type]
        for tier in self._tiers:
            tier.on_start(job)

    def review(self) -> None:
        now, alarms = self.state.now, self._alarms
        while alarms and alarms[0][0] <= now:
            time, _, goal = heappop(alarms)
            if time == goal.alarm:
                goal.alarm = math.inf
                self.changed[goal] = None
        if len(alarms) > 4 * len(self.state.runs) + 64:
            alarms[:] = [alarm for alarm in alarms if alarm[2].members and alarm[0] == alarm[2].alarm]
            heapify(alarms)
        for goal in self._date_order.update():
            self.changed[goal] = None
        if self._tiers_from is not self.state.latest_starts:
            self._take_up_review()

    def _take_up_review(self) -> None:
        self._tiers_from = self.state.latest_starts
        before, self._places = self._places, self._tiers_from.places
        for run, (goal,) in self.lanes.items():
            if run.key in before or run.key in self._places or bool(before) != bool(self._places):
                self.changed[goal] = None
        reasons = sorted(self._tiers_from.times, key=PRECEDENCE.__getitem__, reverse=True)
        self._tiers = [UrgentTier(self.state, reason) for reason in reasons]
        for tier in self._tiers:
            for run, (goal,) in self.lanes.items():
                tier.fill(run, (claim.job for claim in goal.ready if claim.job.run is run))

    def turns(self, skip: Skip) -> Iterator[Entry]:
        entries = self.index.walk(skip)
        if self._tiers and any(max(pool.ready_widths) > 1 for pool in self.state.wanted):
            entries = self._with_wide_turn(entries)
        for tier in self._tiers:
            entries = tier.ahead_of(entries, skip)
        return entries

    def rate(self, lane: Any) -> None:
        goal: Goal = lane
        run, size = goal.run, self._work_weight * goal.work + goal.span()
        goal.score = size + goal.handicap + AGING * run.arrival
        goal.needed_place = self._places.get(run.key)
        goal.tier, goal.reason = (BACKFILL, RankReason.BACKFILL) if run.backfill else (LIVE, RankReason.WORK_LEFT)
        if run.ready and not run.running and not run.backfill:
            waits_until = run.idle_since + self._patience(goal, size)
            if waits_until <= self.state.now:
                goal.tier, goal.reason = WAITED_LONG, RankReason.LONG_WAIT
            elif waits_until < goal.alarm:
                goal.alarm = waits_until
                heappush(self._alarms, (waits_until, next(self._alarm_numbers), goal))

    def _patience(self, goal: Goal, size: float) -> float:
        """How long a run may have nothing running. A wide job gets less: even a trickle of shorter runs keeps a large
        part of a pool from ever being free at once. A narrow one does not pass runs that have no time to give."""
        job = goal.ready[0].job
        if job.slots > 1 and job.slots >= WIDE * self.state.pools[job.choices[0][0]].capacity:
            return min(size, self.policy.max_wait)
        return math.inf if self._places and job.slots == 1 else self.policy.max_wait

    def _with_wide_turn(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        """A wide job that heads the usual order for its weight or its wait passes even jobs that are due, or it would
        never start in a pool that is always behind. In each pool, one job of each width does so in each `max_wait`."""
        headed: set[str] = set()
        for entry in entries:
            job, pool = entry.job, entry.job.choices[0][0]
            is_raised = entry.reason is RankReason.WEIGHT and -entry.level > DEFAULT_PRIORITY
            heads = (is_raised or entry.reason is RankReason.LONG_WAIT) and pool not in headed
            if heads and self.state.pools[pool].owes_a_turn(job.slots, self.state.now - self.policy.max_wait):
                entry = replace(entry, reason=RankReason.WIDE_TURN)
            headed.add(pool)
            yield entry
