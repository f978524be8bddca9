"""The base of all orderings. A subclass builds each run's lanes and rates them; this keeps them sorted."""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_left, insort
from collections.abc import Callable, Iterator

from ..errors import OutOfTime
from ..model.run import READY, RUNNING, Job, Run
from ..options import PolicyOptions
from ..state import State
from .lane_index import LaneIndex, Skip
from .lanes import Claim, Entry, Lane


class Ordering(ABC):
    def __init__(self, state: State, policy: PolicyOptions) -> None:
        self.state = state
        self.policy = policy
        self.index = LaneIndex()
        self.lanes: dict[Run, list[Lane]] = {}
        self.claims: dict[Job, list[tuple[Lane, Claim]]] = {}
        self.changed: dict[Lane, None] = {}
        self._unbuilt: dict[Run, None] = {}

    @abstractmethod
    def build(self, run: Run) -> list[Lane]:
        """The run's lanes, each given to `fill` with its unfinished jobs."""

    def rate(self, lane: Lane) -> None:  # noqa: B027
        """Set the tier and score of a lane that has changed and has ready jobs."""

    def review(self) -> None:  # noqa: B027
        """Before a decision, add to `changed` the lanes that time or other lanes have affected."""

    def turns(self, skip: Skip) -> Iterator[Entry]:
        """The queue from its front. A job may come more than once."""
        return self.index.walk(skip)

    def fill(self, lane: Lane, claims: list[Claim]) -> Lane:
        lane.members += claims
        for claim in claims:
            job = claim.job
            self.claims.setdefault(job, []).append((lane, claim))
            if job.status == READY:
                lane.ready.append(claim)
            elif job.status == RUNNING:
                lane.running[job] = claim
        lane.ready.sort()
        return lane

    def drop(self, lane: Lane) -> None:
        for claim in lane.members:
            if own := self.claims.get(claim.job):
                own[:] = [pair for pair in own if pair[0] is not lane]
                if not own:
                    del self.claims[claim.job]
        lane.members, lane.ready, lane.running = [], [], {}
        self.index.remove(lane)

    def on_revise(self, run: Run) -> None:
        runs = [run]
        for each in runs:  # grows: a lane holds the jobs of the runs that its own run needs
            if each not in self._unbuilt or each is run:
                self._unbuilt[each] = None
                runs += [waiter for waiter in self.state.waiters.get(each.key, ()) if waiter not in self._unbuilt]

    def on_ready(self, job: Job) -> None:
        for lane, claim in self.claims.get(job, ()):
            insort(lane.ready, claim)
            self.changed[lane] = None

    def on_start(self, job: Job) -> None:
        for lane, claim in self.claims.get(job, ()):
            del lane.ready[bisect_left(lane.ready, claim)]
            lane.running[job] = claim
            self.changed[lane] = None

    def on_finish(self, job: Job) -> None:
        for lane, _ in self.claims.pop(job, ()):
            del lane.running[job]
            self.changed[lane] = None

    def refresh(self, out_of_time: Callable[[], bool] | None = None) -> None:
        if self._unbuilt:
            self._build_runs(out_of_time)
        self.review()
        for lane in self.changed:
            if lane.ready:
                self.rate(lane)
            self.index.update(lane)
        self.changed = {}

    def in_order(self) -> dict[Job, Entry]:
        """Every ready job with its place, for explaining. Decisions never sort the whole queue."""
        self.refresh()
        places: dict[Job, Entry] = {}
        for entry in self.turns(lambda _, position: position):
            places.setdefault(entry.job, entry)
        return places

    def _build_runs(self, out_of_time: Callable[[], bool] | None) -> None:
        for run in list(self._unbuilt):
            for lane in self.lanes.pop(run, ()):
                self.drop(lane)
            if self.state.runs.get(run.key) is run:
                self.lanes[run] = self.build(run)
                self.changed.update(dict.fromkeys(self.lanes[run]))
            del self._unbuilt[run]
            if out_of_time and self._unbuilt and out_of_time():
                raise OutOfTime
