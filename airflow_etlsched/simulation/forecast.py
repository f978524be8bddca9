"""Play the present state forward, under the policy that will really schedule it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from statistics import NormalDist

from ..core.model.dag import Task
from ..core.model.run import DONE, RUNNING, Job, Run, RunKey
from ..core.policies import Policy
from ..core.state import State
from .engine import RunProgress, Simulation
from .files import DagSpec, RunSpec
from .outcome import Row
from .scenario import Arrival, Scenario
from .templates import Template

LOW, HIGH = 0.1, 0.9
NORMAL = NormalDist()

JobKey = tuple[str, str, str]


@dataclass(slots=True)
class Outlook:
    """One run's future. Times are None if it cannot finish as things stand."""

    finish: float | None
    low: float | None  # of the 80% range
    high: float | None
    deadline: float | None  # the one most at risk
    deadline_task: str | None
    chance_late: float | None


@dataclass(slots=True)
class Forecast:
    runs: dict[RunKey, Outlook]
    placed: dict[Job, Row]  # where and when each unfinished job runs, if all estimates hold
    rows: list[Row]


@dataclass(frozen=True)
class Present:
    state: State
    runs: Sequence[Run]  # the active runs, and those that are queued
    future: Sequence[Run] = ()  # runs that are due later
    max_active_runs: Mapping[str, int | None] = field(default_factory=dict)
    handover: float = 0.0


def forecast(present: Present, policy: Policy, samples: int) -> Forecast:
    """The expected finish takes every estimate as exact. The range comes from `samples` futures drawn around them."""
    central = Future(present, policy)
    draws = [Future(present, policy, Random(seed)) for seed in range(samples)]
    outlooks = {}
    for run in present.runs:
        finish = central.outcome.ends.get(run.key)
        ends = sorted(draw.outcome.ends.get(run.key, math.inf) for draw in draws)
        outlook = outlooks[run.key] = Outlook(finish, finish, finish, None, None, None)
        if finish is not None and ends and ends[-1] < math.inf:
            low, high = _range(ends)
            outlook.low, outlook.high = min(low, finish), max(high, finish)
        risks = [
            (
                sum(f.ended.get((run.key, task), math.inf) > due for f in (central, *draws)) / (samples + 1),
                -due,
                task.task_id,
            )
            for task in {job.task for job in run.jobs if job.status != DONE}
            if (due := run.deadlines.get(task)) is not None
        ]
        if risks:
            outlook.chance_late, minus_due, outlook.deadline_task = max(risks)
            outlook.deadline = -minus_due
    rows = {(row.dag_id, row.run_id, row.task_id): row for row in central.outcome.rows}
    return Forecast(
        outlooks, {job: rows[key] for key, job in central.originals.items() if key in rows}, central.outcome.rows
    )


def _range(ends: list[float]) -> list[float]:
    """Weibull's positions: a further draw falls inside with the stated chance, even when draws are few."""
    import numpy as np  # only a forecast with samples needs it

    return [float(end) for end in np.quantile(ends, (LOW, HIGH), method="weibull")]


class Future(Simulation):
    def __init__(self, present: Present, policy: Policy, random: Random | None = None) -> None:
        self.originals: dict[JobKey, Job] = {}
        self.ended: dict[tuple[RunKey, Task], float] = {}  # of tasks with a deadline
        self._now, self._random = present.state.now, random
        self._real = {run.key: run for run in (*present.runs, *present.future)}
        self._under_way = set(present.state.runs)
        self._awaited = {run.key for run in present.runs}
        arrivals = {key: self._arrival(run, present) for key, run in self._real.items()}
        scenario = Scenario(present.state.capacity, {}, arrivals, present.state.parallelism, handover=present.handover)
        super().__init__(scenario, policy)
        self.state.advance(self._now)
        self.state.assume(present.state)
        self._reviews = None  # the twin of stock Airflow has a past that a forecast lacks, so its last findings stand
        # Runs that are under way come first, so that max_active_runs holds back only those that are queued.
        self._arrivals.sort(
            key=lambda each: (max(each.time, self._now), each.key not in present.state.runs), reverse=True
        )
        self.play()

    def _arrival(self, run: Run, present: Present) -> Arrival:
        unfinished: dict[Task, list[Job]] = defaultdict(list)
        for job in run.jobs:
            if job.status != DONE:
                unfinished[job.task].append(job)
        factors, instances = {}, {}
        for task in run.dag.tasks:
            executions = [(job, factor) for job in unfinished.get(task, ()) for factor in self._factors(job)]
            if len(executions) == 1:
                factors[task.task_id] = executions[0][1]
            else:
                instances[task.task_id] = [factor for _, factor in executions]
            for number, (job, _) in enumerate(executions):
                name = Job(run, task, number).name if len(executions) > 1 else task.task_id
                self.originals[run.key[0], run.run_id, name] = job
        deadlines = {task.task_id: due - run.arrival for task, due in run.deadlines.items()}
        spec = RunSpec(*run.key, duration_factor=factors, instances=instances, deadlines=deadlines)
        limit = DagSpec(run.key[0], [], max_active_runs=present.max_active_runs.get(run.key[0]))
        template = Template(limit, run.dag, {}, [], run.timeout)
        arrival = Arrival(spec, template, run.dag, run.key, run.arrival, 0, run.backfill)
        arrival.waits = [
            (need.task.task_id, need.run_key, [target.task_id for target in need.targets])
            for need in run.needs
            if not need.met and need.run_key in self._real
        ]
        return arrival

    def _factors(self, job: Job) -> list[float]:
        """True over estimated duration, for each execution that the job stands for."""
        task = job.task
        if job.status == RUNNING:
            age, estimate = self._now - job.since, job.estimate
            seconds = (
                estimate * self._noise(task, age / estimate) if self._random else age + job.seconds_left(self._now)
            )
            return [max(seconds, age) / (task.costs.get(job.pool, task.shortest) or 1.0)]
        share = job.shortest / task.shortest if task.shortest else 1.0
        if job.count > 1 and task.rounds != task.instances:
            return [self._noise(task) for _ in range(round(job.count))]
        return [self._noise(task) * share * job.count]

    def _noise(self, task: Task, at_least: float = 0.0) -> float:
        """Log-normal with mean 1, given that it is above `at_least`."""
        if not self._random or not task.spread:
            return max(1.0, at_least)
        spread = task.spread
        passed = NORMAL.cdf(math.log(at_least) / spread + spread / 2) if at_least > 0 else 0.0
        if passed > 0.999:  # the estimate was simply wrong
            return at_least * (1 + self._random.expovariate(2))
        share = passed + (1 - passed) * self._random.uniform(1e-6, 1 - 1e-6)
        return math.exp(spread * (NORMAL.inv_cdf(share) - spread / 2))

    def _prepare(self, run: Run) -> None:
        real = self._real[run.key]
        run.boosted, run.date, run.scheduled, run.alert = real.boosted, real.date, real.scheduled, real.alert
        if run.key in self._under_way:
            run.started = real.started
        for job in real.jobs:
            run.jobs[job.task.index].weight = job.weight
        for need in run.needs:
            need.sure = all(other.sure for other in real.unmet_needs(need.task))

    def _release(self, job: Job, progress: RunProgress, since: float | None = None) -> None:
        run = job.run
        known = len(run.jobs)
        now = self.state.now
        is_waiting = now == self._now and run.key in self._under_way
        super()._release(job, progress, self._real[run.key].idle_since if is_waiting else None)
        for each in (run.jobs[known:] or [job]) if now == self._now else ():
            original = self.originals.get((*run.key, each.name))
            if original and original.status == RUNNING:
                pool = original.pool if original.pool in each.task.costs else each.choices[0][0]
                self._start(each, pool, original.estimate, original.since)

    def _complete(self, job: Job) -> None:
        if job.task in job.run.deadlines:
            self.ended[job.run.key, job.task] = self.state.now
        super()._complete(job)

    def _depart(self, run: Run) -> None:
        super()._depart(run)
        self._awaited.discard(run.key)
        if not self._awaited:
            self._stop()
