"""The default order: declared priority, deadlines at risk, live runs, then the least work left. See docs/policy.md."""

from __future__ import annotations

import math
from collections.abc import Iterable
from heapq import heapify, heappop, heappush
from itertools import count
from typing import TYPE_CHECKING, Any

from ..model.dag import Task
from ..model.run import DONE, RUNNING, Job, Run
from ..queue.lane_index import Heads
from ..queue.ordering import HIDDEN, Claim, Queue
from ..state import State
from .deadlines import deadline_groups, goals_at_risk
from .goals import AT_RISK, BACKFILL, BOOST, ELDEST, LIVE, STARVED, STARVED_BACKFILL, Goal, work_weight
from .night import Night
from .run_dependencies import jobs_leading_to
from .sensors import target_is_under_way
from .starved import Starved
from .timeouts import Timeouts

if TYPE_CHECKING:
    from ..policies import Policy

AGING = 0.01  # seconds of score forgiven for each second since the run arrived
WIDE = 0.5  # of a pool
GRID = 2.0**32  # adding and removing it rounds to a microsecond, so that sums neither drift nor depend on their order
LAST = 1e9  # the score of a sensor that could only poll


class LeastWorkFirst(Queue):
    """A job's place is its goal's size plus its slack in that goal, so a longer run's critical task can pass a shorter
    run's task that is not needed yet."""

    def __init__(self, state: State, policy: Policy) -> None:
        super().__init__(state, policy)
        self._night = Night(state)
        self._work_weight = work_weight(min(sum(state.capacity.values()), state.parallelism))
        self._deadlines: dict[Goal, None] = {}
        self._alarms: list[tuple[float, int, Goal]] = []  # when to rate a goal again if nothing happens to it
        self._alarm_numbers = count()
        self._provisional: dict[Goal, None] = {}  # rated by what others do, so rated again in each decision
        self._backfill_served = -math.inf
        self._starved = Starved()
        self._timeouts = Timeouts(state)

    def build(self, run: Run) -> list[Any]:
        if run.needs or run.boosted:
            goal = self._goal_for(run, 0, run.dag.tasks)
        else:
            goal = Goal(run, (run.arrival, run.key, 0), self._work_weight)
            unfinished = [job for job in run.jobs if job.status != DONE]
            goal.fill([(-job.task.priority, -job.task.tail - job.seconds, job.name, job) for job in unfinished])
        self._count_members(goal, 1)
        if not run.backfill:
            self._night.note_arrival(goal)
        elif run.running:
            self._backfill_served = self.state.now
        self._timeouts.note_arrival()
        if run.timeout:
            self._timeouts.goals[goal] = None
        goals = [goal]
        if run.deadlines:
            for number, (deadline, tasks) in enumerate(deadline_groups(run), start=1):
                urgent = self._goal_for(run, number, tasks)
                urgent.deadline, urgent.tier = deadline, HIDDEN
                self._count_members(urgent, 1)
                self._deadlines[urgent] = None
                goals.append(urgent)
        return goals

    def _goal_for(self, run: Run, number: int, targets: Iterable[Task]) -> Goal:
        goal = Goal(run, (run.arrival, run.key, number), self._work_weight)
        claims: list[Claim] = []
        for job, path, priority in jobs_leading_to(self.state, run, targets):
            if target_is_under_way(self.state, job):
                claims.append((-min(priority, 1), LAST, (job.run.key, job.name), job))
            else:
                claims.append((-priority - BOOST * run.boosted, -path, (job.run.key, job.name), job))
        goal.fill(claims)
        goal.shared = any(claim[3].run is not run for claim in claims)
        return goal

    def _count_members(self, goal: Goal, change: int) -> None:
        for claim in goal.members:
            if claim[3].status < RUNNING:
                self._count_work(goal, claim[3], change)

    def _count_work(self, goal: Goal, job: Job, change: int) -> None:
        task = job.task
        pools = task.choices[0][0] if len(task.choices) == 1 else tuple(task.costs)
        resource = self._night.resources.get(pools) or self._night.add_resource(pools, task)
        seconds = job.shortest * job.count
        share = job.slots * resource.slot_share
        work = seconds * (share if share > resource.worker_share else resource.worker_share)
        seconds, work = (seconds + GRID - GRID) * change, (work + GRID - GRID) * change
        goal.work += work
        if job.run is goal.run:
            goal.own_seconds += seconds
            if goal.deadline == math.inf and not goal.run.backfill:
                resource.backlog += work

    def drop(self, lane: Any) -> None:
        self._count_members(lane, -1)
        self._deadlines.pop(lane, None)
        self._timeouts.goals.pop(lane, None)
        self._night.forget(lane)
        super().drop(lane)

    def on_start(self, job: Job) -> None:
        Queue.on_start(self, job)
        for goal, _ in job.claims:
            self._count_work(goal, job, -1)  # type: ignore[arg-type]
        if job.run.backfill:
            self._backfill_served = self.state.now

    def refresh(self) -> Heads:
        heads = Queue.refresh(self)
        if self._starved.waiting and (reranked := self._starved.elect()):
            self.changed.update(dict.fromkeys(reranked))
            self.reorder()
        return heads

    def review(self) -> None:
        now, night, alarms = self.state.now, self._night, self._alarms
        changed: dict[Any, None] = self.changed
        while alarms and alarms[0][0] <= now:
            time, _, goal = heappop(alarms)
            if time == goal.alarm:
                goal.alarm = math.inf
                changed[goal] = None
        if len(alarms) > 4 * len(self.state.runs) + 64:
            alarms[:] = [alarm for alarm in alarms if alarm[2].members and alarm[0] == alarm[2].alarm]
            heapify(alarms)
        if self._provisional:
            changed.update(self._provisional)
            self._provisional = {}
        if self._timeouts.goals:
            changed.update(dict.fromkeys(self._timeouts.review()))
        live = []
        for goal in changed:
            if goal.ready and goal.deadline == math.inf:
                goal.measure(now)
                if not goal.run.backfill:
                    live.append(goal)
        night.update(now, live)
        if self._deadlines:
            at_risk = goals_at_risk(self.state, self._deadlines)
            for goal in self._deadlines:
                tier = AT_RISK if goal in at_risk else HIDDEN
                if tier != goal.tier:
                    goal.tier = tier
                    changed[goal] = None

    def rate(self, lane: Any) -> None:
        goal: Goal = lane
        if goal.deadline < math.inf:
            goal.score = goal.deadline  # so that a claim's place is the latest time at which its job can start
            return
        run, now = goal.run, self.state.now
        goal.tier = BACKFILL if run.backfill else LIVE
        goal.score = goal.size + AGING * run.arrival
        alarm = math.inf
        if not run.backfill:
            if goal.slack:
                alarm = now + goal.slack / 2
            else:
                goal.score = self._night.hurried_score(goal, now) + AGING * run.arrival
                self._provisional[goal] = None
        if run.ready and not run.running:
            # Backfills take one turn between them, or a thousand would all pass today's runs together.
            starves = max(run.idle_since, self._backfill_served) if run.backfill else run.idle_since
            starves += self._patience(goal)
            if starves <= now:
                goal.tier = STARVED_BACKFILL if run.backfill else STARVED
                if run.backfill:
                    goal.score = run.idle_since + goal.path
                    self._provisional[goal] = None
                elif self._starved.is_eldest(goal):
                    goal.tier, goal.score = ELDEST, run.idle_since + goal.path
            elif starves < alarm:
                alarm = starves
        if run.timeout:
            urgent = self._timeouts.urgent_from(goal)
            if urgent <= now:
                goal.tier, goal.score = AT_RISK, run.times_out
            elif urgent < alarm:
                alarm = urgent
        if alarm < goal.alarm:
            goal.alarm = alarm
            heappush(self._alarms, (alarm, next(self._alarm_numbers), goal))

    def _patience(self, goal: Goal) -> float:
        """Even a trickle of shorter runs keeps a large part of a pool from ever being free at once."""
        job = goal.ready[0][3]
        if job.slots > 1 and not goal.run.backfill and job.slots >= WIDE * self.state.pools[job.choices[0][0]].capacity:
            return min(goal.size, self.policy.max_wait)
        return self.policy.max_wait
