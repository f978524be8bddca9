"""Everything that a decision depends on. Only the event methods change it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Protocol

from .model.dag import Choices
from .model.limits import instance_limits
from .model.overrun import Overrun
from .model.pool import Pool, Pools
from .model.reason import LatestStarts
from .model.run import DONE, PARKED, READY, RUNNING, Job, Need, Run, RunKey
from .options import PolicyOptions


class Listener(Protocol):
    """The queue's ordering, which follows events so that a decision costs only what has changed."""

    @property
    def policy(self) -> PolicyOptions: ...
    def on_revise(self, run: Run) -> None: ...
    def on_ready(self, job: Job) -> None: ...
    def on_start(self, job: Job) -> None: ...
    def on_finish(self, job: Job) -> None: ...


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
        self.ready = 0  # jobs
        self.movable = 0  # ready jobs with a choice of pools
        self.polling: dict[Job, str] = {}  # running sensors, and their pools
        self.active_instances: dict[tuple[str, ...], int] = defaultdict(int)  # only for tasks with a limit
        self.overrun = Overrun()
        self.latest_starts = LatestStarts()
        self.listener: Listener | None = None
        self._moves_tasks = True

    @property
    def is_contended(self) -> bool:
        """Not all ready jobs can have a slot and a worker now."""
        if self.ready > self.free_workers:
            return True
        return any(sum([slots * n for slots, n in pool.ready_widths.items()]) > pool.free for pool in self.wanted)

    def listen(self, listener: Listener) -> None:
        """It replaces the last one, and is told of every run."""
        for pool in self.wanted:
            pool.ready_widths = {}
        self.wanted, self.ready, self.movable = {}, 0, 0
        self.listener, self._moves_tasks = listener, listener.policy.moves_tasks
        for run in self.runs.values():
            run.ready = 0
            for job in run.jobs:
                if job.status == READY:
                    self._count_ready(job, 1)
            listener.on_revise(run)

    def advance(self, now: float) -> None:
        self.now = max(self.now, now)

    def resize(self, capacity: Mapping[str, float], parallelism: float) -> None:
        if capacity != self.capacity or parallelism != self.parallelism:
            self.capacity, self.parallelism, self.listener = dict(capacity), parallelism, None
            for name in {*self.pools, *capacity}:
                self.pools[name].capacity = capacity.get(name, 0)
            used = [job for run in self.runs.values() for job in run.jobs if job.status == RUNNING]
            free = dict(capacity)
            for job in used:
                free[job.pool] = free.get(job.pool, 0) - job.slots
            self.observe(free, parallelism - len(used))

    def observe(
        self, free: Mapping[str, float], free_workers: float, instances: Mapping[tuple[str, ...], int] | None = None
    ) -> None:
        """Airflow's own counts, which also cover tasks that the state does not hold."""
        for name in self.pools.keys() | free.keys():
            self.pools[name].free = free.get(name, 0)
        self.free_workers = free_workers
        self.active_instances.update(instances or {})

    def promise(self, latest_starts: LatestStarts) -> None:
        self.latest_starts = latest_starts

    def assume(self, other: State) -> None:
        """Start from what another state has found out, as a forecast does."""
        self.overrun, self.latest_starts = other.overrun.copy(), other.latest_starts

    def arrive(self, run: Run) -> None:
        """Add a run, whose jobs may be in any status."""
        self.runs[run.key] = run
        self._index_needs(run)
        run.ready, run.running, run.last_end, first_ready = 0, 0, run.started, math.inf
        for job in run.jobs:
            if job.status:
                self._count(job, 1)
                if job.status == READY:
                    first_ready = min(first_ready, job.since)
                elif job.status == DONE:
                    self._record(job)
        run.idle_since = max(run.last_end, min(first_ready, self.now))
        self._revise(run)

    def depart(self, run: Run) -> None:
        del self.runs[run.key]
        self._forget_needs(run)
        for job in run.jobs:
            if job.status != DONE:
                self._count(job, -1)
        self._revise(run)

    def remember(self, run: Run) -> None:
        """A run that is over. Its jobs tell how good estimates are."""
        for job in run.jobs:
            if job.status == DONE:
                self._record(job)

    def link(self, run: Run, needs: Sequence[Need]) -> None:
        self._forget_needs(run)
        run.needs = needs
        self._index_needs(run)
        self._revise(run)

    def meet(self, run: Run, need: Need) -> None:
        need.met = True
        self._revise(run)

    def expand(self, whole: Job, instances: list[Job], since: float | None = None) -> None:
        """A task that is about to become ready turns out to have these instances: none, if it is skipped."""
        whole.status, whole.pool, whole.estimate, whole.took, whole.ended = DONE, whole.task.pool, 0.0, 0.0, self.now
        self._record(whole)
        whole.run.jobs += instances
        whole.run.idle_since = self.now if since is None else since
        self._revise(whole.run)

    def release(self, job: Job, choices: Choices | None = None, since: float | None = None) -> None:
        run = job.run
        job.status, job.since = READY, self.now if since is None else since
        if not run.ready and not run.running:
            run.idle_since = job.since
        if choices:
            job.choices = choices
        self._count_ready(job, 1)
        if self.listener is not None:
            self.listener.on_ready(job)

    def start(self, job: Job, pool: str, estimate: float, since: float | None = None) -> None:
        self._count_ready(job, -1)
        job.status, job.pool, job.estimate = RUNNING, pool, estimate
        job.first_started = job.since = self.now if since is None else since
        self._count_running(job, 1)
        if self.listener is not None:
            self.listener.on_start(job)

    def finish(self, job: Job) -> None:
        self._count_running(job, -1)
        job.status, job.took, job.ended = DONE, self.now - job.since, self.now
        job.run.idle_since = self.now
        self._record(job)
        if self.listener is not None:
            self.listener.on_finish(job)

    def resume(self, job: Job) -> None:
        """A job that left its worker has only now counted as done, as a deferred one does."""
        job.delay = self.now - job.ended

    def _revise(self, run: Run) -> None:
        if self.listener is not None:
            self.listener.on_revise(run)

    def _index_needs(self, run: Run) -> None:
        for need in run.needs:
            self.waiters.setdefault(need.run_key, {})[run] = None

    def _forget_needs(self, run: Run) -> None:
        for key in {need.run_key for need in run.needs}:
            del self.waiters[key][run]
            if not self.waiters[key]:
                del self.waiters[key]

    def _record(self, job: Job) -> None:
        if job.ended > job.run.last_end:
            job.run.last_end = job.ended
        self.overrun.add(job)
        if job.slots > 1 and job.estimate and job.took:
            self._record_wide_start(job, job.ended - job.took)

    def _record_wide_start(self, job: Job, time: float) -> None:
        starts = self.pools[job.pool].last_wide_start
        starts[job.slots] = max(time, starts.get(job.slots, time))

    def _count(self, job: Job, change: int) -> None:
        if job.status == READY:
            self._count_ready(job, change)
        elif job.status == RUNNING:
            self._count_running(job, change)
        elif job.status == PARKED:
            self._count_instance(job, change)

    def _count_ready(self, job: Job, change: int) -> None:
        job.run.ready += change
        self.ready += change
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
        if change < 0:
            self.pools[job.pool].vacate(job)
        else:
            self.pools[job.pool].occupy(job)
            if job.slots > 1 and job.estimate:
                self._record_wide_start(job, job.since)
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
