"""Orderings by upward rank: shortest subflow first (SSF), and its baselines HYBD and OWM."""

from __future__ import annotations

from ..model.run import DONE, RUNNING, Job, Run
from ..options import PolicyOptions
from ..queue.lanes import HIDDEN, Claim, Lane
from ..queue.ordering import Ordering
from ..state import State
from .dataflow import mixed
from .erot import erot
from .parts import anatomy, subflow_lanes

AGING = 0.1  # the paper's AF / STP, for which it gives no values: seconds of EROT forgiven per second waited


class ShortestSubflowFirst(Ordering):
    """Subflows by EROT less their aging. Inside one, the highest rank first, and MCM among equal ranks.

    As in the paper, EROT is worked out afresh when a run arrives, not after each task.
    """

    def __init__(self, state: State, policy: PolicyOptions) -> None:
        super().__init__(state, policy)
        self._arrived = False
        self._progressed: dict[Lane, None] = {}

    def build(self, run: Run) -> list[Lane]:
        ranks = anatomy(run.dag).ranks
        lanes = subflow_lanes(self, run, lambda job, subflow: (0.0, (-ranks[job.task], mixed(job, subflow))))
        for lane in lanes:
            self._score(lane)
        self._arrived = True
        return lanes

    def on_start(self, job: Job) -> None:
        super().on_start(job)
        for lane, _ in self.claims.get(job, ()):
            self._progressed[lane] = None

    def review(self) -> None:
        if self._arrived:
            for lane in self._progressed:
                self._score(lane)
            self.changed.update(self._progressed)
            self._arrived, self._progressed = False, {}

    def _score(self, lane: Lane) -> None:
        ranks, _, _, depth = anatomy(lane.run.dag)
        unstarted = [claim.job.task for claim in lane.members if claim.job.status < RUNNING]
        unstarted.sort(key=lambda task: (depth[task], task.task_id))
        lane.score = erot(unstarted, ranks, self.state.capacity) + AGING * lane.run.arrival


class Hybrid(Ordering):
    """HYBD (Yu and Shi, 2008): the lowest rank first, but the highest while only one subflow is waiting."""

    def __init__(self, state: State, policy: PolicyOptions) -> None:
        super().__init__(state, policy)
        self._descending: dict[Lane, Lane] = {}  # each subflow has a lane for either direction
        self._waiting: set[Lane] = set()
        self._shown: Lane | None = None

    def build(self, run: Run) -> list[Lane]:
        ranks = anatomy(run.dag).ranks
        ascending = subflow_lanes(self, run, lambda job, _: (ranks[job.task], 0))
        descending = subflow_lanes(self, run, lambda job, _: (-ranks[job.task], 0), variant=1)
        for up, down in zip(ascending, descending, strict=True):
            up.tier, down.tier, self._descending[up] = 1, HIDDEN, down
        return ascending + descending

    def drop(self, lane: Lane) -> None:
        self._descending.pop(lane, None)
        self._waiting.discard(lane)
        super().drop(lane)

    def review(self) -> None:
        for lane in self.changed:
            if lane in self._descending:
                (self._waiting.add if lane.ready else self._waiting.discard)(lane)
        alone = self._descending[next(iter(self._waiting))] if len(self._waiting) == 1 else None
        if alone is not self._shown:
            for each, tier in ((self._shown, HIDDEN), (alone, 0)):
                if each:
                    each.tier, self.changed[each] = tier, None
            self._shown = alone


class CriticalTasks(Ordering):
    """OWM (Hsu, Huang and Wang, 2011): each run offers its highest-ranked ready task, and the lowest of those goes."""

    def build(self, run: Run) -> list[Lane]:
        ranks, lane = anatomy(run.dag).ranks, Lane(run, (run.arrival, *run.key))
        claims = [Claim(0, 0, 0.0, (-ranks[job.task], job.name), job) for job in run.jobs if job.status != DONE]
        return [self.fill(lane, claims)]

    def rate(self, lane: Lane) -> None:
        lane.score = anatomy(lane.run.dag).ranks[lane.ready[0].job.task]
