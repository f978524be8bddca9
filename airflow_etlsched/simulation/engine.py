"""The event loop: arrivals and finishes go into the state, and `decide` says what starts."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import replace
from heapq import heappop, heappush
from itertools import count
from typing import Any

from ..core.decide import decide
from ..core.model.dag import Task, fastest_first
from ..core.model.run import Job, Need, Run
from ..core.plan import Plan
from ..core.policies import Policy
from ..core.state import State
from .learning import Beliefs
from .outcome import Outcome, Row
from .reviews import Reviews
from .scenario import Arrival, Scenario

SENSOR_TIMEOUT = 7 * 86400.0  # Airflow's default
FIRST_LOOK = 60.0  # seconds
_DONE = -1


class RunProgress:
    """What the simulator knows of a run and the policy does not."""

    __slots__ = ("arrival", "blockers", "factors", "instances_left", "outputs", "unfinished")

    def __init__(self, arrival: Arrival) -> None:
        self.arrival = arrival
        self.blockers = [len(task.parents) for task in arrival.dag.tasks]  # by task; _DONE once it has finished
        self.unfinished = len(self.blockers)
        self.factors: dict[str, float] = arrival.spec.duration_factor or {}  # by job name
        self.instances_left: dict[Task, int] = {}
        self.outputs: dict[Task, tuple[float, int]] = {}  # since when it is held, and for how many readers


def _nothing(_: object) -> None:
    pass


class Simulation:
    def __init__(self, scenario: Scenario, policy: Policy, observe: Callable[[Plan], None] | None = None) -> None:
        self.scenario = scenario
        if policy.max_delay and scenario.max_delay:
            policy = replace(policy, max_delay=scenario.max_delay)
        self.policy = policy
        self.state = State(scenario.pools, scenario.parallelism)
        self.outcome = Outcome(policy.name)
        self._observe = observe
        self._beliefs = Beliefs(scenario.pools) if scenario.learn and policy.uses_estimates else None
        self._launch = scenario.launch + (scenario.estimating if policy.uses_estimates else 0.0)
        self._events: list[tuple[float, int, Callable[[Any], None], Any]] = []
        self._arrivals = sorted(scenario.arrivals.values(), key=lambda each: (each.time, each.key), reverse=True)
        self._numbers = count()
        self._reviews = Reviews(policy) if policy.max_delay else None
        self._stopped = False
        self._next_look = -math.inf
        self._looked = (0.0, -1)  # since when no job has started, and how many had by then
        self._progress: dict[Run, RunProgress] = {}
        self._active_runs: dict[str, int] = defaultdict(int)  # only of DAGs with max_active_runs
        self._queued_runs: dict[str, deque[Arrival]] = defaultdict(deque)
        self._polling: dict[Job, tuple[Row, float]] = {}  # started, with their targets unfinished

    def play(self) -> Outcome:
        state, events = self.state, self._events
        arrivals = self._arrivals
        while arrivals or events or self._time_out_a_sensor():
            now = events[0][0] if events else math.inf
            if arrivals and arrivals[-1].time < now:
                now = arrivals[-1].time
            state.advance(now)
            now = state.now
            while arrivals and arrivals[-1].time <= now:
                self._arrive(arrivals.pop())
            while events and events[0][0] <= now:
                _, _, handle, subject = heappop(events)
                handle(subject)
            if state.wanted and not self._stopped:
                policy = self._current_policy()
                if self._reviews:
                    self._reviews.before_decision(state, len(self.outcome.rows))
                plan = decide(state, policy)
                if self._observe:
                    self._observe(plan)
                self.outcome.gap_fills += len(plan.gap_fills)
                for job, (pool, seconds) in plan.starts.items():
                    self._start(job, pool, seconds)
                if policy.max_delay and state.wanted and (events or arrivals) and plan.keeps_slots_idle():
                    self._look_again()
        return self.outcome

    def _stop(self) -> None:
        self._stopped = True
        for pending in (self._events, self._arrivals, self._polling):
            pending.clear()

    def _look_again(self) -> None:
        """Airflow's scheduler loops all the time, so it notices when a hold has run out. Checks get rarer while
        nothing happens."""
        now = self.state.now
        if self._next_look <= now:
            if self._looked[1] != len(self.outcome.rows):
                self._looked = (now, len(self.outcome.rows))
            self._next_look = now + max(FIRST_LOOK, (now - self._looked[0]) / 4)
            self._at(self._next_look, _nothing, None)

    def _current_policy(self) -> Policy:
        return self.policy

    def _at(self, time: float, handle: Callable[[Any], None], subject: object) -> None:
        heappush(self._events, (time, next(self._numbers), handle, subject))

    def _arrive(self, arrival: Arrival) -> None:
        template = arrival.template
        if template.spec.max_active_runs and not arrival.backfill:
            if self._active_runs[template.name] >= template.spec.max_active_runs:
                self._queued_runs[template.name].append(arrival)
                return
            self._active_runs[template.name] += 1
        dag = self._beliefs.dag_for(arrival) if self._beliefs else arrival.dag
        run = Run(dag, arrival.key[1], arrival.time, arrival.backfill, arrival.position)
        run.jobs = [Job(run, task) for task in dag.tasks]
        run.started, run.timeout, run.series = self.state.now, template.timeout, template.name
        run.scheduled, run.max_active_runs = arrival.scheduled, template.spec.max_active_runs
        if arrival.spec.alert is not None:
            run.alert = arrival.time + arrival.spec.alert
        for name, weight in (arrival.spec.weights or {}).items():
            run.jobs[dag.by_id[name].index].weight = weight
        progress = self._progress[run] = RunProgress(arrival)
        if template.deadlines or arrival.spec.deadlines:
            run.deadlines = {dag.by_id[name]: moment for name, moment in arrival.deadlines().items()}
        if arrival.waits:
            run.needs = needs = []
            for task_id, key, names in arrival.waits:
                other = self.scenario.arrivals[key].dag
                need = Need(dag.by_id[task_id], key, other, [other.by_id[name] for name in names])
                need.met = self._is_met(need)
                needs.append(need)
                progress.blockers[need.task.index] += not need.met and not need.task.polls
        self._prepare(run)
        self.state.arrive(run)
        if self._reviews:
            self._reviews.note(run, len(run.jobs))
        for task in dag.tasks:
            if not progress.blockers[task.index]:
                self._release(run.jobs[task.index], progress)

    def _prepare(self, run: Run) -> None:
        """A subclass may add facts to a run before it arrives."""

    def _is_met(self, need: Need) -> bool:
        other = self.state.runs.get(need.run_key)
        if other is None:
            return need.run_key in self.outcome.ends
        return all(self._progress[other].blockers[target.index] == _DONE for target in need.targets)

    def _release(self, job: Job, progress: RunProgress, since: float | None = None) -> None:
        task, instances = job.task, progress.arrival.spec.instances
        choices = None
        for parent in task.parents:
            if parent.transfer_cost:
                costs = {pool: seconds + self._transfer(job, pool) for pool, seconds in task.costs.items()}
                choices = fastest_first(costs, task.pool)
                break
        if not instances or task.task_id not in instances:
            self.state.release(job, choices, since)
            return
        # Only now does the policy learn how wide a mapped task is, or that a task is skipped.
        factors = instances[task.task_id]
        jobs = [Job(job.run, task, number) for number in range(len(factors))]
        for each in jobs:
            each.weight = job.weight
        self.state.expand(job, jobs, since)
        if not jobs:
            self._at(self.state.now, self._complete, job)
            return
        progress.factors = progress.factors | {each.name: factor for each, factor in zip(jobs, factors, strict=True)}
        progress.instances_left[task] = len(jobs)
        if self._reviews:
            self._reviews.note(job.run, len(jobs))
        for each in jobs:
            self.state.release(each, choices, since)

    @staticmethod
    def _transfer(job: Job, pool: str) -> float:
        return max((p.transfer_cost for p in job.task.parents if job.run.jobs[p.index].pool != pool), default=0.0)

    def _start(self, job: Job, pool: str, estimate: float, since: float | None = None) -> None:
        state, run, task, scenario = self.state, job.run, job.task, self.scenario
        state.start(job, pool, estimate + self._launch + scenario.handover, since)
        start = job.since + self._launch
        if job.choices is not task.choices:
            start += self._transfer(job, pool)
        progress = self._progress[run]
        seconds = progress.arrival.dag.tasks[task.index].costs[pool] * progress.factors.get(job.name, 1.0)
        row = Row(run.key[0], run.run_id, job.name, pool, start, start + seconds, job.slots)
        self.outcome.rows.append(row)
        if pool != task.pool:
            self.outcome.moves += 1
        if task.polls and any(need.task is task and not need.met for need in run.needs):
            self._polling[job] = (row, seconds)
        else:
            heappush(self._events, (row.end + scenario.handover, next(self._numbers), self._finish, job))

    def _finish(self, job: Job) -> None:
        self.state.finish(job)
        progress, task = self._progress[job.run], job.task
        if task in progress.instances_left:
            progress.instances_left[task] -= 1
            if progress.instances_left[task]:
                return
        pauses = progress.arrival.spec.pauses
        if pauses and task.task_id in pauses:
            self._at(self.state.now + pauses[task.task_id], self._resume, job)
        else:
            self._complete(job)

    def _resume(self, job: Job) -> None:
        self.state.resume(job)
        self._complete(job)

    def _complete(self, job: Job) -> None:
        """The job's task is over, as far as its successors are concerned."""
        run, task = job.run, job.task
        progress = self._progress[run]
        blockers = progress.blockers
        blockers[task.index] = _DONE
        for child in task.children:
            blockers[child.index] -= 1
            if not blockers[child.index]:
                self._release(run.jobs[child.index], progress)
        if task.rows_out or progress.outputs:
            self._pass_on_rows(task, progress)
        if task in run.deadlines:
            self.outcome.deadlines += 1
            if self.state.now <= run.deadlines[task]:
                self.outcome.deadlines_met += 1
            else:
                self.outcome.late.append((run.deadlines[task], self.state.now, 1.0))
        if run.key in self.state.waiters:
            self._tell_waiters(run)
        progress.unfinished -= 1
        if not progress.unfinished:
            self._depart(run)

    def _pass_on_rows(self, task: Task, progress: RunProgress) -> None:
        now, outputs = self.state.now, progress.outputs
        for parent in task.parents:
            if parent in outputs:
                since, readers = outputs.pop(parent)
                if readers > 1:
                    outputs[parent] = (since, readers - 1)
                else:
                    self.outcome.held.append((since, now, progress.arrival.dag.tasks[parent.index].rows_out))
        if task.rows_out and task.children:
            outputs[task] = (now, len(task.children))

    def _tell_waiters(self, run: Run) -> None:
        for waiter in self.state.waiters[run.key]:
            for need in waiter.needs:
                if need.run_key == run.key and not need.met and self._is_met(need):
                    self.state.meet(waiter, need)
                    self._meet(waiter, need.task)

    def _meet(self, run: Run, task: Task) -> None:
        job, progress = run.jobs[task.index], self._progress[run]
        if not task.polls:
            progress.blockers[task.index] -= 1
            if not progress.blockers[task.index]:
                self._release(job, progress)
        elif all(need.met for need in run.needs if need.task is task):
            for polling in [other for other in self._polling if other.run is run and other.task is task]:
                self._stop_polling(polling)

    def _stop_polling(self, job: Job) -> None:
        row, seconds = self._polling.pop(job)
        row.end = max(row.start, self.state.now) + seconds
        self._at(row.end + self.scenario.handover, self._finish, job)

    def _time_out_a_sensor(self) -> bool:
        """Sensors hold the slots that their targets need. In Airflow too, only their timeout ends that."""
        if self._polling:
            self._at(self.state.now + SENSOR_TIMEOUT, self._stop_polling, next(iter(self._polling)))
        return bool(self._events)

    def _depart(self, run: Run) -> None:
        self.outcome.ends[run.key] = self.state.now
        self.state.depart(run)
        arrival = self._progress.pop(run).arrival
        if self._beliefs:
            self._beliefs.learn(arrival, run)
        run.jobs = []  # breaks the reference cycle, so that no garbage collection is needed
        if arrival.template.spec.max_active_runs and not arrival.backfill:
            self._active_runs[arrival.template.name] -= 1
            if queued := self._queued_runs[arrival.template.name]:
                self._arrive(queued.popleft())
