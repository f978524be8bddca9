"""Orderings by the data that waits: round-robin (RR), minimum cost (MC), minimum memory (MM) and their mix (MCM)."""

from __future__ import annotations

import math
from typing import Any

from ..model.analysis import Subflow
from ..model.run import RUNNING, Job, Run
from ..options import PolicyOptions
from ..queue.lanes import Lane
from ..queue.ordering import Ordering
from ..state import State
from .parts import ByJob, Key, subflow_lanes


def minimum_cost(job: Job) -> Key:
    """The largest input first."""
    return 1, -job.task.rows_in / max(job.task.instances, 1.0)


def minimum_memory(job: Job) -> Key:
    """The most rows freed in a second first. Tasks that free none follow, as under MC."""
    task = job.task
    freed = (task.rows_in if task.parents else 0.0) - (task.rows_out if task.children else 0.0)
    if freed <= 0:
        return minimum_cost(job)
    return 0, -freed / max(task.instances, 1.0) / (job.shortest or 1e-9)


def mixed(job: Job, subflow: Subflow) -> Key:
    return minimum_memory(job) if subflow.blocking else minimum_cost(job)


class MinimumCost(ByJob):
    def key(self, job: Job) -> Key:
        return minimum_cost(job)


class MinimumMemory(ByJob):
    def key(self, job: Job) -> Key:
        return minimum_memory(job)


class Mixed(Ordering):
    """Runs first come, first served; a run's subflows by stratum; MM in a subflow that blocks, and MC in the others."""

    def build(self, run: Run) -> list[Lane]:
        lanes = subflow_lanes(self, run, lambda job, subflow: (0.0, mixed(job, subflow)))
        for lane in lanes:
            lane.tie_break = (run.arrival, run.key, lane.tie_break)
        return lanes


class RoundRobin(ByJob):
    """A pointer goes round all jobs by run and name. One that becomes ready behind it waits for the next round."""

    def __init__(self, state: State, policy: PolicyOptions) -> None:
        super().__init__(state, policy)
        self._round = 0
        self._pointer: tuple[Any, ...] = ()
        self._moved = -math.inf

    def key(self, job: Job) -> Key:
        return self._round + (_identifier(job) <= self._pointer), 0.0

    def build(self, run: Run) -> list[Lane]:
        # In Airflow, a start is seen only as a running job.
        started = (job for job in run.jobs if job.status == RUNNING and job.since > self._moved)
        if latest := max(started, key=lambda job: (job.since, job.name), default=None):
            self._move_to(latest)
        return super().build(run)

    def on_start(self, job: Job) -> None:
        super().on_start(job)
        self._move_to(job)

    def _move_to(self, job: Job) -> None:
        self._round += _identifier(job) <= self._pointer
        self._pointer, self._moved = _identifier(job), job.since


def _identifier(job: Job) -> tuple[Any, ...]:
    return job.run.arrival, job.run.key, job.name
