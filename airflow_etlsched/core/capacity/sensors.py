"""Keep sensors from filling the slots that the tasks they wait for need.

A sensor is held on an idle pool only if we are sure that what it waits for is unfinished. Any other is held only so
that a ready task can have the last slot.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from ..model.reason import RankReason
from ..model.run import DONE, READY, Job, Need, RunKey
from ..state import State

LONGEST_HOLD = 86400.0  # the run that a sensor waits for may never come
WORKERS = None  # in place of a pool's name


class _Use(NamedTuple):
    """The slots of a pool, or the workers, that sensors hold, as one DAG's sensors see it."""

    waiting: int  # by sensors that wait for this DAG, and so will not end before it does
    others: int


class SensorHolds:
    """For one decision. `could_start` tells whether a ready job lacks nothing but a slot."""

    def __init__(self, state: State, max_wait: float, could_start: Callable[[Job], bool]) -> None:
        self.holding = False
        self._state, self._max_wait, self._could_start = state, max_wait, could_start
        self._held: dict[str | None, int] = defaultdict(int)
        self._watching: dict[str, dict[Job, str]] = defaultdict(dict)  # by the DAG that they wait for
        self._widest: dict[tuple[RunKey, str], int] = {}
        self._startable: dict[tuple[RunKey, str], int] = {}
        self._waiting: dict[tuple[str, str | None], int] = {}
        self._other_work: dict[tuple[str | None, float], bool] = {}
        for job, pool in state.polling.items():
            self.add(job, pool)

    def add(self, job: Job, pool: str) -> None:
        self._held[pool] += job.slots
        self._held[WORKERS] += 1
        for need in job.run.unmet_needs(job.task):
            self._watching[need.run_key[0]][job] = pool
            self._waiting = {}

    def must_wait(self, job: Job) -> bool:
        now, timeout = self._state.now, job.task.sensor_timeout or math.inf
        if now - job.since >= min(LONGEST_HOLD, timeout) or job.run.is_short_of_time(now):
            return False
        sure = [need for need in job.run.unmet_needs(job.task) if need.sure]
        waits = self._would_time_out_early(job) and (bool(sure) or self._other_work_is_ready(job))
        if job.task.polls and not waits:
            waits = (bool(sure) and self._would_crowd(job, sure)) or self._would_take_the_last_slot(job)
            waits = waits or self._would_lock_out_its_likely_target(job)
        self.holding |= waits
        return waits

    def _would_time_out_early(self, job: Job) -> bool:
        """A sensor that starts much sooner than under stock Airflow also gives up that much sooner."""
        stock_start = self._state.latest_starts.stock_start(job)
        if stock_start is None or job.first_started is not None:
            return False
        return stock_start - self._state.now > (job.task.sensor_timeout or 0.0) / 10

    def _other_work_is_ready(self, job: Job) -> bool:
        return any(self._other_work_could_use(pool, self._state.pools[pool].free) for pool, _ in job.choices)

    def _would_crowd(self, job: Job, needs: list[Need]) -> bool:
        """Sensors leave half of the workers, and half of each pool that their target's DAG uses. After `max_wait`
        they leave only what its widest task needs, and so does a task that has yet to trigger its target."""
        state = self._state
        share = 0.5 if state.now - job.since < self._max_wait and not needs[0].creates else 0.0

        def crowds(pool: str | None, capacity: float, slots: int, needed: int) -> bool:
            if not needed or capacity == math.inf:
                return False
            use = self._use(job, pool)
            return capacity - use.waiting - use.others - slots < max((capacity - use.waiting) * share, needed)

        return crowds(WORKERS, state.parallelism, 1, 1) or any(
            crowds(pool, state.pools[pool].capacity, job.slots, max(self._widest_left(need, pool) for need in needs))
            for pool in job.task.costs
        )

    def _would_take_the_last_slot(self, job: Job) -> bool:
        """A sensor for a file or a row may be waiting for any ready task. Once the sensor is due, that task has had
        its chance: under stock Airflow the sensor would have started by now."""
        state = self._state
        due = state.latest_starts.of(RankReason.PROMISE, job)
        if state.now >= min(job.since + self._max_wait, math.inf if due is None else due):
            return False
        places = [(WORKERS, state.parallelism, 1), *((p, state.pools[p].capacity, job.slots) for p, _ in job.choices)]
        return any(
            0 < self._held[pool] == capacity - slots and self._other_work_could_use(pool, slots)
            for pool, capacity, slots in places
        )

    def _would_lock_out_its_likely_target(self, job: Job) -> bool:
        """The run that we guess it waits for has a task that could start now, and never could beside the sensors."""
        guesses = [need.run_key for need in job.run.unmet_needs(job.task) if not need.sure]
        return any(
            self._state.pools[pool].capacity - self._held[pool] - job.slots < self._widest_startable(key, pool)
            for key in guesses
            for pool, _ in job.choices
            if self._widest_startable(key, pool)
        )

    def _widest_startable(self, key: RunKey, pool: str) -> int:
        if (key, pool) not in self._startable:
            run, free = self._state.runs.get(key), self._state.pools[pool].free
            ready = (job for job in (run.jobs if run else ()) if job.status == READY and not job.task.is_sensor)
            fitting = (job for job in ready if job.slots <= free and pool in job.task.costs and self._could_start(job))
            self._startable[key, pool] = max((job.slots for job in fitting), default=0)
        return self._startable[key, pool]

    def _other_work_could_use(self, pool: str | None, slots: float) -> bool:
        if (pool, slots) not in self._other_work:
            state = self._state
            ready = (job for run in state.runs.values() if run.ready for job in run.jobs if job.status == READY)
            self._other_work[pool, slots] = any(
                job.slots <= (state.pools[name].free if pool is WORKERS else slots * (name == pool))
                for job in ready
                if not job.task.is_sensor and self._could_start(job)
                for name, _ in job.choices
            )
        return self._other_work[pool, slots]

    def _widest_left(self, need: Need, pool: str) -> int:
        key = (need.run_key, pool)
        if key not in self._widest:
            run = self._state.runs.get(need.run_key)
            tasks = (job.task for job in run.jobs if job.status != DONE) if run else need.dag.tasks
            self._widest[key] = max((task.slots for task in tasks if pool in task.costs), default=0)
        return self._widest[key]

    def _use(self, job: Job, pool: str | None) -> _Use:
        key = (job.run.key[0], pool)
        if key not in self._waiting:
            waiters = self._sensors_waiting_for(key[0]).items()
            self._waiting[key] = sum(other.slots if pool else 1 for other, where in waiters if pool in (WORKERS, where))
        return _Use(self._waiting[key], self._held[pool] - self._waiting[key])

    def _sensors_waiting_for(self, dag_id: str) -> dict[Job, str]:
        """Directly, or through other DAGs' sensors."""
        found: dict[Job, str] = {}
        awaited = [dag_id]
        for name in awaited:  # grows
            found |= (watchers := self._watching.get(name, {}))
            awaited += {job.run.key[0] for job in watchers}.difference(awaited)
        return found
