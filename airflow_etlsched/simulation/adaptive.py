"""The `adaptive` policy: whichever fixed policy serves the user's objectives best for now.

The simulator and the executor both call `Steering.review` between decisions, and decide with `Steering.policy`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from statistics import fmean, median

from ..core.model.run import DONE, RUNNING, Job, Run
from ..core.objectives import DIRECTIONS, Adaptation, Weights
from ..core.policies import POLICIES, Policy
from ..core.published.selection import Selector
from ..core.state import State
from .forecast import Future, Present
from .spans import objectives

CANDIDATES = ("default", "mcmsp", "mcms", "owm", "mm", "mc", "sjf", "lifo")  # the first wins a tie
TURNAROUND_ALONE = {"turnaround": 1.0}
TRIAL_TASKS = 1000  # a longer backlog is sampled
TRIALS_PER_BACKLOG = 4
SURGE = 1.5  # times as many runs as at the last choice: choose again at once
LONE_WAIT = 3600.0  # stands for the backlog if no run is small enough to try
WORTH_A_CHANGE = 0.02
TASKS_PER_SPIN = 3.0  # a period of the roulette wheel, in typical task durations


class Steering:
    def __init__(self, policy: Policy, handover: float = 0.0) -> None:
        self._adaptation = policy.adaptation or Adaptation()
        self._candidates = [replace(POLICIES[name], max_wait=policy.max_wait) for name in CANDIDATES]
        self._candidates[0] = replace(self._candidates[0], max_delay=policy.max_delay)
        self._handover = handover
        self._wheel = Selector(self._candidates, {}, self._adaptation.seed)
        self._trials: Iterator[None] | None = None
        self._due = -math.inf
        self._runs = 0  # at the last choice
        self.policy = self._candidates[0]
        self.aim(self._adaptation.weights or TURNAROUND_ALONE)

    def aim(self, weights: Weights) -> None:
        self.weights = weights
        signed = {name: weight * DIRECTIONS[name] for name, weight in weights.items()}
        if signed != self._wheel.objectives:
            self._wheel.objectives, self._due, self._trials = signed, -math.inf, None

    def review(self, state: State) -> bool:
        """One short step toward the next choice, if that is due. True if there are more steps to it."""
        if self._trials is None:
            if not state.wanted or (state.now < self._due and len(state.runs) < SURGE * self._runs):
                return False
            self._runs = len(state.runs)
            if self._adaptation.selector == "roulette":
                self._spin(state)
                return False
            self._trials = self._try_each(_frozen(state, self._handover))
        if next(self._trials, StopIteration) is StopIteration:
            self._trials = None
        return self._trials is not None

    def _spin(self, state: State) -> None:
        """AMoS as published: score the policy in use by what is measured now, and draw the next."""
        jobs = [job for run in state.runs.values() for job in run.jobs if job.status != DONE]
        if self._due > -math.inf:
            self._wheel.record(self.policy, _gauges(state, jobs))
        self.policy = self._wheel.spin()
        self._due = state.now + TASKS_PER_SPIN * median(job.shortest for job in jobs)

    def _try_each(self, present: Present) -> Iterator[None]:
        """Play the backlog to its end under each candidate, with every estimate taken as exact."""
        now, found, length = present.state.now, [], math.inf
        for candidate in self._candidates:
            future = Future(present, candidate)
            present_runs = {key: each for key, each in future.scenario.arrivals.items() if key in future.outcome.ends}
            found.append(objectives(replace(future.scenario, arrivals=present_runs), future.outcome, now))
            length = min(length, future.state.now - now)
            yield
        usual = {name: fmean(each[name] for each in found) or 1.0 for name in DIRECTIONS}
        merits = [sum(w * each[name] / usual[name] for name, w in self._wheel.objectives.items()) for each in found]
        merits[0] += WORTH_A_CHANGE
        self.policy = self._candidates[merits.index(max(merits))]
        self._due = now + (length or LONE_WAIT) / TRIALS_PER_BACKLOG


def _gauges(state: State, unfinished: list[Job]) -> dict[str, float]:
    steps = {(job.run, job.task): None for job in unfinished}
    producers = {(run, parent): None for run, task in steps for parent in task.parents if (run, parent) not in steps}
    return {
        "turnaround": len(state.runs),  # by Little's law
        "throughput": math.fsum(1 / job.estimate for job in unfinished if job.status == RUNNING and job.estimate),
        "memory": math.fsum(task.rows_out for _, task in producers),
        "lateness": sum(run.deadlines.get(task, math.inf) < state.now for run, task in steps),
    }


def _frozen(state: State, handover: float) -> Present:
    """A copy that stays the same while the trials take their turns, of no more runs than they have time for."""
    runs = sorted(state.runs.values(), key=lambda run: (run.arrival, run.key))
    size = sum(max(len(run.jobs), len(run.dag.tasks)) for run in runs)
    frozen = State(state.capacity, state.parallelism)
    frozen.advance(state.now)
    frozen.assume(state)
    room = TRIAL_TASKS
    for run in runs[:: math.ceil(size / TRIAL_TASKS) or 1]:
        own = max(len(run.dag.tasks), round(sum(job.count for job in run.jobs)))
        if own <= room:
            room -= own
            frozen.arrive(_copy(run))
    return Present(frozen, list(frozen.runs.values()), handover=handover)


def _copy(run: Run) -> Run:
    duplicate = copy(run)
    duplicate.jobs = [copy(job) for job in run.jobs if job.status != DONE]
    duplicate.needs = [copy(need) for need in run.needs]
    for job in duplicate.jobs:
        job.run = duplicate
    return duplicate
