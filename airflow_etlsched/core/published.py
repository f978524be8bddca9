"""Shortest subflow first (SSF), as published for ETL workflows on several clusters: see docs/policy.md."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from .analysis import Subflow, subflows, upward_ranks
from .graph import Dag, Task
from .profile import SlotProfile
from .queue import Claim, Lane, Queue
from .runs import DONE, RUNNING, Job, Run
from .state import State

if TYPE_CHECKING:
    from .policies import Policy

AGING = 0.1  # the paper's AF / STP, for which it gives no values: seconds of EROT forgiven per second waited


def erot(tasks: Iterable[Task], ranks: Mapping[Task, float], capacity: Mapping[str, float]) -> float:
    """Estimated remaining operation time: how long `tasks` would take with the pools to themselves.

    Highest rank first, each task goes where it would end soonest. `tasks` are in dependency order, and a task
    that is listed several times runs that often.
    """
    profiles: dict[str, SlotProfile] = {}
    placed: dict[Task, tuple[float, str]] = {}
    for task in sorted(tasks, key=lambda task: -ranks[task]):
        options = []
        for pool, seconds in task.choices:
            inputs = (
                placed[parent][0] + (parent.transfer_cost if placed[parent][1] != pool else 0.0)
                for parent in task.parents
                if parent in placed
            )
            if pool not in profiles:
                profiles[pool] = SlotProfile(capacity.get(pool, 0))
            start = profiles[pool].earliest(task.slots, seconds, max(inputs, default=0.0))
            options.append((start + seconds, start, pool))
        end, start, pool = min(options)
        if end == math.inf:
            return end
        profiles[pool].take(start, end - start, task.slots)
        placed[task] = max((end, pool), placed.get(task, (0.0, pool)))
    return max((end for end, _ in placed.values()), default=0.0)


@lru_cache(maxsize=1024)
def _analyse(dag: Dag) -> tuple[dict[Task, float], list[Subflow], dict[Task, int]]:
    depth: dict[Task, int] = {}
    for task in dag.ordered:
        depth[task] = max((depth[parent] + 1 for parent in task.parents), default=0)
    return upward_ranks(dag), subflows(dag), depth


class ShortestSubflowFirst(Queue):
    """Subflows by EROT less their aging, and inside a subflow the highest rank first.

    As in the paper, EROT is worked out afresh when a run arrives, not after each task.
    """

    def __init__(self, state: State, policy: Policy) -> None:
        super().__init__(state, policy)
        self._arrived = False
        self._progressed: dict[Lane, None] = {}

    def build(self, run: Run) -> list[Lane]:
        ranks, parts, _ = _analyse(run.dag)
        lanes = [Lane(run, (part.stratum, run.arrival, *run.key, number)) for number, part in enumerate(parts)]
        part_of = {task: number for number, part in enumerate(parts) for task in part.tasks}
        claims: list[list[Claim]] = [[] for _ in parts]
        for job in run.jobs:
            if job.status != DONE:
                claims[part_of[job.task]].append((0, 0.0, (-ranks[job.task], job.name), job))
        for lane, members in zip(lanes, claims, strict=True):
            lane.fill(members)
            self._score(lane)
        self._arrived = True
        return lanes

    def on_start(self, job: Job) -> None:
        super().on_start(job)
        for lane, _ in job.claims:
            self._progressed[lane] = None

    def review(self) -> None:
        if self._arrived:
            for lane in self._progressed:
                self._score(lane)
            self.changed.update(self._progressed)
            self._arrived, self._progressed = False, {}

    def _score(self, lane: Lane) -> None:
        ranks, _, depth = _analyse(lane.run.dag)
        unstarted = [claim[3].task for claim in lane.members if claim[3].status < RUNNING]
        unstarted.sort(key=lambda task: (depth[task], task.task_id))
        lane.score = erot(unstarted, ranks, self.state.capacity) + AGING * lane.run.arrival
