"""The waiting jobs in order, kept sorted between decisions so that one costs what changed.

A lane is a set of jobs that are wanted for one purpose, such as finishing a run. A job has a claim in each lane that
wants it. Its place in the queue is that of its best claim: (claim's class, lane's tier, lane's score + claim's score).
An ordering is a subclass that builds a run's lanes and rates them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_left, insort
from typing import TYPE_CHECKING, Any

from ..model.run import DONE, READY, RUNNING, Job, Run
from .lane_index import Heads

if TYPE_CHECKING:
    from ..policies import Policy
    from ..state import State

HIDDEN = -1  # the tier of a lane that is kept out of the queue

Claim = tuple[float, float, Any, Job]  # class, score, a tie-break unique in the lane, job
Entry = tuple[float, float, float, tuple[Any, ...], int, "Lane"]  # see Lane.entry


class Lane:
    __slots__ = ("head", "members", "ready", "run", "running", "score", "shared", "tie_break", "tier")

    def __init__(self, run: Run, tie_break: tuple[Any, ...]) -> None:
        self.run = run
        self.tie_break = tie_break  # unique in the queue
        self.members: list[Claim] = []
        self.ready: list[Claim] = []
        self.running: dict[Job, Claim] = {}
        self.shared = False  # it has jobs of other runs
        self.tier: float = 0
        self.score = 0.0
        self.head: Entry | None = None

    def fill(self, claims: list[Claim]) -> None:
        self.members = claims
        for claim in claims:
            job = claim[3]
            job.claims.append((self, claim))
            if job.status == READY:
                self.ready.append(claim)
            elif job.status == RUNNING:
                self.running[job] = claim
        self.ready.sort()

    def join(self, claim: Claim) -> None:
        """Add a job that is about to become ready."""
        self.members.append(claim)
        claim[3].claims.append((self, claim))

    def __lt__(self, other: Lane) -> bool:
        """Only a stale entry ties with another, and then either may come first."""
        return False

    def entry(self, position: int) -> Entry:
        """The place in the queue of one ready claim."""
        claim = self.ready[position]
        return (claim[0], self.tier, self.score + claim[1], self.tie_break, position, self)


class Queue(ABC):
    def __init__(self, state: State, policy: Policy) -> None:
        self.state = state
        self.policy = policy
        self.heads = Heads()
        self.changed: dict[Lane, None] = {}
        self._unbuilt: dict[Run, None] = {}

    @abstractmethod
    def build(self, run: Run) -> list[Lane]:
        """The run's lanes, filled with its unfinished jobs."""

    def rate(self, lane: Lane) -> None:  # noqa: B027
        """Set the tier and score of a lane that has changed and has ready jobs."""

    def review(self) -> None:  # noqa: B027
        """Before a decision, add to `changed` the lanes that time or other lanes have affected."""

    def drop(self, lane: Lane) -> None:
        for claim in lane.members:
            job = claim[3]
            if job.status != DONE:
                job.claims.remove((lane, claim))
        lane.members, lane.ready, lane.running = [], [], {}
        if lane.head:
            self.changed[lane] = None

    def rebuild(self, run: Run) -> None:
        self._unbuilt[run] = None

    def on_ready(self, job: Job) -> None:
        for lane, claim in job.claims:
            insort(lane.ready, claim)
            self.changed[lane] = None

    def on_start(self, job: Job) -> None:
        for lane, claim in job.claims:
            del lane.ready[bisect_left(lane.ready, claim)]
            lane.running[job] = claim
            self.changed[lane] = None

    def on_finish(self, job: Job) -> None:
        for lane, _ in job.claims:
            del lane.running[job]
            self.changed[lane] = None
        job.claims = []

    def refresh(self) -> Heads:
        if self._unbuilt:
            self._build_runs()
        self.review()
        return self.reorder()

    def reorder(self) -> Heads:
        heads = self.heads
        for lane in self.changed:
            if lane.head:
                heads.remove(lane.head)
                lane.head = None
        for lane in self.changed:
            if lane.ready:
                self.rate(lane)
                if lane.tier != HIDDEN:
                    lane.head = lane.entry(0)
                    heads.add(lane.head)
        self.changed = {}
        return heads

    def in_order(self) -> dict[Job, Entry]:
        """Every ready job with its place, for explaining. Decisions never sort the whole queue."""
        heads = self.refresh()
        while heads.back:
            heads.deepen()
        lanes = [head[-1] for head in heads.front]
        places: dict[Job, Entry] = {}
        for entry in sorted(lane.entry(position) for lane in lanes for position in range(len(lane.ready))):
            places.setdefault(entry[-1].ready[entry[-2]][3], entry)
        return places

    def _build_runs(self) -> None:
        state, runs = self.state, list(self._unbuilt)
        if state.waiters:
            for run in runs:  # grows: a lane holds the jobs of the runs that its own run needs
                for waiter in state.waiters.get(run.key, ()):
                    if waiter not in self._unbuilt:
                        self._unbuilt[waiter] = None
                        runs.append(waiter)
        for run in runs:
            for lane in run.lanes:
                self.drop(lane)
            run.lanes = self.build(run) if state.runs.get(run.key) is run else []
            for lane in run.lanes:
                self.changed[lane] = None
        self._unbuilt = {}
