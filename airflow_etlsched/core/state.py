"""Everything that a decision depends on, kept up to date by events."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING

from .model.dag import Choices, Limit
from .model.pool import Pool, Pools
from .model.run import DONE, PARKED, READY, RUNNING, Job, Run, RunKey

if TYPE_CHECKING:
    from .policies import Policy
    from .queue.ordering import Queue

ERROR_MEMORY = 50  # finished jobs


class State:
    def __init__(self, capacity: Mapping[str, float], parallelism: float = math.inf) -> None:
        self.now = 0.0
        self.capacity = dict(capacity)
        self.parallelism = parallelism
        self.pools = Pools({name: Pool(name, slots) for name, slots in capacity.items()})
        self.free_workers = parallelism
        self.runs: dict[RunKey, Run] = {}
        self.waiters: dict[RunKey, dict[Run, None]] = {}  # for each run, present or not, the runs that need it
        self.wanted: dict[Pool, None] = {}  # the pools that a ready job could use
        self.movable = 0  # ready jobs with a choice of pools
        self.polling: dict[Job, str] = {}  # running sensors, and their pools
        self.active_instances: dict[tuple[str, ...], int] = defaultdict(int)  # only for tasks with a limit
        self.overrun = 0.04  # recent mean of ln(actual / estimated duration), counting an early end as 0
        self._policy: Policy | None = None
        self._queue: Queue | None = None
        self._moves_tasks = True

    def queue_for(self, policy: Policy) -> Queue:
        if self._queue is None or policy is not self._policy:
            self._policy, self._queue = policy, policy.ordering(self, policy)
            self._moves_tasks = policy.moves_tasks
            for pool in self.wanted:
                pool.ready_widths = {}
            self.wanted, self.movable = {}, 0
            for run in self.runs.values():
                run.lanes, run.ready = [], 0
                for job in run.jobs:
                    job.claims = []
                    if job.status == READY:
                        self._count_ready(job, 1)
                self._queue.rebuild(run)
        return self._queue

    def resize(self, capacity: Mapping[str, float], parallelism: float) -> None:
        """The caller sets each pool's `free`, and `free_workers` to match."""
        if capacity != self.capacity or parallelism != self.parallelism:
            self.capacity, self.parallelism, self._queue = dict(capacity), parallelism, None
            for name in {*self.pools, *capacity}:
                self.pools[name].capacity = capacity.get(name, 0)

    def arrive(self, run: Run) -> None:
        """Add a run, whose jobs may be in any status."""
        self.runs[run.key] = run
        for need in run.needs:
            self.waiters.setdefault(need.run_key, {})[run] = None
        for job in run.jobs:
            if job.status:
                self._count(job, 1)
        self.revise(run)

    def depart(self, run: Run) -> None:
        del self.runs[run.key]
        for key in {need.run_key for need in run.needs}:
            del self.waiters[key][run]
            if not self.waiters[key]:
                del self.waiters[key]
        for job in run.jobs:
            if job.status != DONE:
                self._count(job, -1)
        self.revise(run)

    def revise(self, run: Run) -> None:
        """The run's jobs or needs have changed other than by the events below."""
        if self._queue is not None:
            self._queue.rebuild(run)

    def release(self, job: Job, choices: Choices | None = None) -> None:
        run = job.run
        if not run.ready and not run.running:
            run.idle_since = self.now
        job.status, job.since = READY, self.now
        if choices:
            job.choices = choices
        self._count_ready(job, 1)
        if self._queue is not None:
            self._queue.on_ready(job)

    def start(self, job: Job, pool: str, estimate: float) -> None:
        self._count_ready(job, -1)
        job.status, job.since, job.pool, job.estimate = RUNNING, self.now, pool, estimate
        self._count_running(job, 1)
        if self._queue is not None:
            self._queue.on_start(job)

    def finish(self, job: Job) -> None:
        self._count_running(job, -1)
        job.status = DONE
        job.run.idle_since = self.now
        took = self.now - job.since
        if job.estimate > 0 and not job.task.polls:
            overrun = math.log(took / job.estimate) if took > job.estimate else 0.0
            self.overrun += (overrun - self.overrun) / ERROR_MEMORY
        if self._queue is not None:
            self._queue.on_finish(job)

    def _count(self, job: Job, change: int) -> None:
        if job.status == READY:
            self._count_ready(job, change)
        elif job.status == RUNNING:
            self._count_running(job, change)
        elif job.status == PARKED:
            self._count_instance(job, change)

    def _count_ready(self, job: Job, change: int) -> None:
        job.run.ready += change
        choices, slots = job.choices, job.slots
        if len(choices) > 1:
            if self._moves_tasks:
                self.movable += change
            else:
                choices = ((job.task.pool, 0.0),)
        for name, _ in choices:
            pool = self.pools[name]
            widths = pool.ready_widths
            if count := widths.get(slots, 0) + change:
                widths[slots] = count
                self.wanted[pool] = None
            else:
                del widths[slots]
                if not widths:
                    del self.wanted[pool]

    def _count_running(self, job: Job, change: int) -> None:
        job.run.running += change
        self.free_workers -= change
        if change > 0:
            self.pools[job.pool].occupy(job)
        else:
            self.pools[job.pool].vacate(job)
        if job.task.restricted:
            self._count_instance(job, change)
            if job.task.polls and change > 0:
                self.polling[job] = job.pool
            elif job.task.polls:
                del self.polling[job]

    def _count_instance(self, job: Job, change: int) -> None:
        for key, _ in instance_limits(job):
            self.active_instances[key] += change
            if not self.active_instances[key]:
                del self.active_instances[key]


def instance_limits(job: Job) -> list[Limit]:
    """`max_active_tis_per_*`, and its executor's own `parallelism`."""
    task, (dag_id, run_id) = job.task, job.run.key
    limits = (
        ((dag_id, task.task_id), task.max_active_per_dag),
        ((dag_id, task.task_id, run_id), task.max_active_per_run),
        task.executor_limit or ((), None),
    )
    return [(key, limit) for key, limit in limits if limit is not None]
