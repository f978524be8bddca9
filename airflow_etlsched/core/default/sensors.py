"""Keep sensors from filling the slots that the tasks they wait for need."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..model.run import DONE, RUNNING, Job, Need, RunKey
from ..state import State

UNSEEN_TARGET_WAIT = 300.0  # seconds that a sensor gives a run that does not exist yet
SPACING = 300.0  # between sensors that are let past their half
LONGEST_HOLD = 86400.0


def _unmet(job: Job) -> list[Need]:
    return [need for need in job.run.needs if need.task is job.task and not need.met]


def target_is_under_way(state: State, job: Job) -> bool:
    """A sensor that would only hold a slot if it started now."""
    return job.task.polls and any(need.run_key in state.runs for need in _unmet(job))


class _Use(NamedTuple):
    """Of a pool's slots or of the workers, as one DAG's sensors see it."""

    waiting: int  # held by sensors that wait for this DAG, and so will not end before it does
    rivals: int  # held by the others
    last_start: float | None  # of the others that wait for some DAG


class Pollers:
    """The sensors that hold a slot, with their pools."""

    def __init__(self, state: State, polling: Mapping[Job, str]) -> None:
        self._state, self._polling = state, polling
        self._watching: dict[str, list[Job]] = defaultdict(list)
        for job in polling:
            for need in _unmet(job):
                self._watching[need.run_key[0]].append(job)
        self._widest: dict[tuple[RunKey, str], int] = {}
        self._uses: dict[tuple[str | None, str | None], _Use] = {}

    def would_crowd_its_target(self, job: Job, max_wait: float) -> bool:
        """Sensors leave half of the workers, and half of each pool that their target's DAG uses."""
        state, needs = self._state, _unmet(job)
        waited = state.now - job.since
        if not needs or waited >= LONGEST_HOLD or job.run.is_short_of_time(state.now):
            return False
        # Which run a sensor watches is a guess, so in the end it is given the benefit of the doubt.
        is_overdue = waited >= (max_wait if target_is_under_way(state, job) else UNSEEN_TARGET_WAIT)

        def crowds(pool: str | None, capacity: float, slots: int, needed: int) -> bool:
            if not needed or capacity == math.inf:
                return False
            use = self._use(job.run.key[0], pool)
            left = capacity - use.waiting - use.rivals - slots
            if left >= max((capacity - use.waiting) / 2, needed):
                return False
            if not is_overdue:
                return True
            return use.last_start is not None and (left < needed or state.now - use.last_start < SPACING)

        return crowds(None, state.parallelism, 1, 1) or any(
            crowds(pool, state.pools[pool].capacity, job.slots, max(self._widest_left(need, pool) for need in needs))
            for pool in job.task.costs
        )

    def would_take_the_last(self, job: Job) -> Iterator[tuple[str | None, float]]:
        """The pools, or None for the workers, that it and other sensors would fill, with the slots now left there."""
        state = self._state
        places = [(None, state.parallelism, 1), *((p, state.pools[p].capacity, job.slots) for p, _ in job.choices)]
        for pool, capacity, slots in places:
            use = self._use(job.run.key[0], pool)
            if (held := use.waiting + use.rivals) and held + slots == capacity:
                yield pool, slots

    def _widest_left(self, need: Need, pool: str) -> int:
        key = (need.run_key, pool)
        if key not in self._widest:
            run = self._state.runs.get(need.run_key)
            tasks = (job.task for job in run.jobs if job.status != DONE) if run else need.dag.tasks
            self._widest[key] = max((task.slots for task in tasks if pool in task.costs), default=0)
        return self._widest[key]

    def _use(self, dag_id: str, pool: str | None) -> _Use:
        key = (dag_id if dag_id in self._watching else None, pool)
        if key not in self._uses:
            waiters = self._waiting_for(dag_id)
            held = {job: job.slots if pool else 1 for job, where in self._polling.items() if pool in (None, where)}
            waiting = sum(slots for job, slots in held.items() if job in waiters)
            rivals = (job for job in held if job not in waiters and _unmet(job))
            starts = (job.since if job.status == RUNNING else self._state.now for job in rivals)
            self._uses[key] = _Use(waiting, sum(held.values()) - waiting, max(starts, default=None))
        return self._uses[key]

    def _waiting_for(self, dag_id: str) -> set[Job]:
        found: set[Job] = set()
        awaited = [dag_id]
        for name in awaited:  # grows
            found.update(watchers := self._watching.get(name, ()))
            awaited += {job.run.key[0] for job in watchers}.difference(awaited)
        return found
