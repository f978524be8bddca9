"""The two shapes that a published ordering takes: one key for each job, or a lane for each subflow."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from ..model.analysis import Subflow, subflows, upward_ranks
from ..model.dag import Dag, Task
from ..model.run import DONE, READY, Job, Run
from ..queue.lanes import Claim, Lane
from ..queue.ordering import Ordering

Key = tuple[float, float]


class ByJob(Ordering):
    """The lowest key first, then the oldest run. A job gets its key when it becomes ready."""

    @abstractmethod
    def key(self, job: Job) -> Key: ...

    def build(self, run: Run) -> list[Lane]:
        lane = Lane(run, (run.arrival, *run.key))
        return [self.fill(lane, [self._claim(job) for job in run.jobs if job.status == READY])]

    def on_ready(self, job: Job) -> None:
        for lane in self.lanes.get(job.run, ()):
            claim = self._claim(job)
            lane.members.append(claim)
            self.claims[job] = [(lane, claim)]
        super().on_ready(job)

    def _claim(self, job: Job) -> Claim:
        return Claim(0, *self.key(job), job.name, job)


class Anatomy(NamedTuple):
    ranks: dict[Task, float]
    subflows: list[Subflow]
    subflow_of: dict[Task, int]
    depth: dict[Task, int]


@lru_cache(maxsize=1024)
def anatomy(dag: Dag) -> Anatomy:
    depth: dict[Task, int] = {}
    for task in dag.ordered:
        depth[task] = max((depth[parent] + 1 for parent in task.parents), default=0)
    parts = subflows(dag)
    return Anatomy(upward_ranks(dag), parts, {task: n for n, part in enumerate(parts) for task in part.tasks}, depth)


def subflow_lanes(
    ordering: Ordering, run: Run, place: Callable[[Job, Subflow], tuple[float, Any]], variant: int = 0
) -> list[Lane]:
    """`place` gives a job's score, and its order among equals. Equal subflows go by stratum, then oldest first."""
    _, parts, subflow_of, _ = anatomy(run.dag)
    claims: list[list[Claim]] = [[] for _ in parts]
    for job in run.jobs:
        if job.status != DONE:
            number = subflow_of[job.task]
            score, order = place(job, parts[number])
            claims[number].append(Claim(0, 0, score, (order, job.name), job))
    lanes = [Lane(run, (part.stratum, run.arrival, *run.key, number, variant)) for number, part in enumerate(parts)]
    return [ordering.fill(lane, members) for lane, members in zip(lanes, claims, strict=True)]
