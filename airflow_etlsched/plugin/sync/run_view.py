"""One DAG run's rows, turned into the core's run and jobs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, cast

from ...core.errors import InputError
from ...core.model.dag import Dag, Task, fastest_first
from ...core.model.run import DONE, PARKED, PENDING, READY, RUNNING, Job, Run
from ...estimates.hints import deadline_after
from ...estimates.volumes import RowCounts, input_rows
from ..store.moves import MoveRecord
from .dags import AirflowDag, report_once
from .queries import FINISHED_STATES, ON_A_WORKER, PARKED_STATES

RESUME_SECONDS = 5.0  # what a task usually has left after its trigger fires
CREATION_SECONDS = 60.0  # within which Airflow creates a run that max_active_runs has held back


@dataclass(slots=True)
class RunRows:
    """What the database holds of one run."""

    header: Any  # the run's own row
    tasks: list[Any]
    moved: Mapping[Any, MoveRecord] = field(default_factory=dict)  # the scheduled rows that we have moved, by id
    first_pokes: Mapping[Any, float] = field(default_factory=dict)  # of rescheduled sensors, by id
    alert: float | None = None


@dataclass(slots=True, eq=False)
class RunView:
    run: Run
    blueprint: AirflowDag
    header: Any
    moved: Mapping[Any, MoveRecord]
    rows: dict[Job, Any] = field(default_factory=dict)  # of the jobs that Airflow could admit now
    unknown: list[Any] = field(default_factory=list)  # scheduled rows that are left to Airflow
    unfinished: set[Task] = field(default_factory=set)
    # The tasks that have yet to wait for another DAG, or are doing so, each with when its instances started.
    open_sensors: dict[Task, list[float | None]] = field(default_factory=dict)
    expires: float = math.inf
    may_widen: bool = False  # a mapped task has yet to be expanded
    consumers: list[Run] = field(default_factory=list)  # the runs that its assets will trigger

    @property
    def date(self) -> datetime:
        """What its sensors take for its logical date."""
        return cast(datetime, self.header.logical_date or self.header.run_after)

    def own_queue(self, row: Any) -> str:
        """As it was before any move of ours."""
        return self.moved[row.id].own_queue if row.id in self.moved else cast(str, row.queue)


@dataclass(frozen=True, slots=True)
class Rules:
    """What decides a job's status and pools, apart from its own row."""

    now: float
    grace: float  # how long a slot is kept for a task that Airflow has yet to schedule
    moves_tasks: bool
    is_ours: Callable[[Any], bool]  # of a row
    queues: Mapping[str, str]  # that a task takes when it is moved to a pool
    stay_home: Collection[Any]  # ids of rows that were once moved to a pool that started nothing
    undated_offset: float = 0.0  # puts runs without a logical date where the database sorts them


def view_run(source: RunRows, blueprint: AirflowDag, dag: Dag, rules: Rules) -> RunView:
    run = _new_run(source, blueprint, dag, rules)
    view = RunView(run, blueprint, source.header, source.moved)
    by_task: dict[str, list[Any]] = defaultdict(list)
    for row in source.tasks:
        by_task[row.task_id].append(row)
    for name in by_task.keys() - dag.by_id.keys():
        view.unknown += [row for row in by_task[name] if row.state == "scheduled"]

    successes = _Successes(blueprint, run.started)
    for task in dag.ordered:
        own = by_task.get(task.task_id, [])
        successes.add(task, own)
        _add_jobs(view, task, own, successes, source.first_pokes, rules)
    return view


class _Successes:
    """When a run's tasks succeeded, added in dependency order."""

    def __init__(self, blueprint: AirflowDag, run_started: float) -> None:
        self._groups, self._run_started = blueprint.mapped_groups, run_started
        self._whole: dict[Task, float] = {}
        self._instances: dict[tuple[Task, int], float] = {}  # only in mapped task groups

    def add(self, task: Task, rows: list[Any]) -> None:
        done = [row for row in rows if row.state == "success"]
        times = [row.since.timestamp() if row.since else self._run_started for row in done]
        if task.task_id in self._groups:
            self._instances |= {(task, row.map_index): time for row, time in zip(done, times, strict=True)}
        if rows and len(done) == len(rows):
            self._whole[task] = max(times)
        elif not task.needs_worker and (unblocked := self.unblocked(task)) is not None:
            self._whole[task] = unblocked

    def unblocked(self, task: Task, index: int = -1) -> float | None:
        """When all that the instance waits for had succeeded. In a mapped group, that is its own index upstream."""
        group, latest = self._groups.get(task.task_id), None
        for parent in task.parents:
            is_paired = group is not None and index >= 0 and self._groups.get(parent.task_id) == group
            time = self._instances.get((parent, index)) if is_paired else self._whole.get(parent)
            if time is None:
                return None
            latest = time if latest is None else max(latest, time)
        return self._run_started if latest is None else latest


def _new_run(source: RunRows, blueprint: AirflowDag, dag: Dag, rules: Rules) -> Run:
    header = source.header
    due = header.run_after.timestamp()
    run = Run(dag, header.run_id, _arrival(header), bool(header.backfill), header.id)
    run.date = header.logical_date.timestamp() if header.logical_date else due + rules.undated_offset
    run.started, run.timeout = (header.start_date or header.run_after).timestamp(), blueprint.timeout
    run.scheduled, run.max_active_runs, run.alert = bool(header.scheduled), header.max_active_runs, source.alert
    run.deadlines = deadlines(blueprint, dag, due)
    run.speculative = bool(header.paused)  # stock Airflow would start none of its tasks either
    return run


def _arrival(header: Any) -> float:
    """Airflow creates a scheduled run only once max_active_runs allows it, so the time that we made its predecessor
    wait would otherwise excuse the same delay again. A run that catches up arrives no sooner than that predecessor."""
    due: float = header.run_after.timestamp()
    created: float = (header.queued_at or header.start_date or header.run_after).timestamp()
    if header.previous_queued_at is not None:
        previous_end = header.previous_end_date.timestamp() if header.previous_end_date else math.inf
        if previous_end > created - CREATION_SECONDS:
            created = min(created, header.previous_queued_at.timestamp())
    return min(max(due, created), header.start_date.timestamp() if header.start_date else math.inf)


def _add_jobs(
    view: RunView, task: Task, rows: list[Any], successes: _Successes, first_pokes: Mapping[Any, float], rules: Rules
) -> None:
    run, blueprint, paused = view.run, view.blueprint, view.header.paused
    is_predictable = task.task_id in blueprint.predictable and not paused
    repeats, watches = blueprint.by_id[task.task_id].repeats, task.task_id in blueprint.watches
    numbers: set[int] = set()
    for row in rows:
        number, state = row.map_index, row.state
        while number in numbers:  # passes of a loop, and their mapped tasks, repeat indexes
            number += 1
        numbers.add(number)
        job = Job(run, task, None if number < 0 else number)
        run.jobs.append(job)
        job.slots, job.weight = row.pool_slots, row.priority_weight
        if state is not None or (repeats and task.instances > len(rows)):
            job.count = 1.0
        if state in FINISHED_STATES:
            _read_finished(job, row, first_pokes)
            continue
        _read_unfinished(job, row, view, rules)
        _read_earlier_stints(job, row, first_pokes, rules.now)
        view.unfinished.add(task)
        view.may_widen |= number < 0 and task.task_id in blueprint.mapped
        if watches and not (row.next_method and job.status != PARKED):  # one that resumes has done its waiting
            view.open_sensors.setdefault(task, []).append(job.first_started)
        if job.status == READY and (paused or not rules.is_ours(row)):
            job.status = PENDING
            if not paused:
                view.unknown.append(row)
        elif job.status == READY:
            view.rows[job] = row
        elif state is None and is_predictable and rules.is_ours(row):
            # Airflow schedules a successor a loop or more late, and meanwhile other work would take its slot.
            unblocked = successes.unblocked(task, row.map_index)
            if unblocked is not None and rules.now < unblocked + rules.grace:
                job.status, job.since = READY, unblocked
                view.expires = min(view.expires, unblocked + rules.grace)
    if repeats and task in view.unfinished and task.instances > len(rows):
        run.jobs.append(passes_to_come := Job(run, task, "later passes"))
        passes_to_come.count = task.instances - len(rows)


def _usable_pools(task: Task, row: Any, view: RunView, rules: Rules) -> dict[str, float]:
    """A pool or queue that neither the DAG nor we chose was set by a cluster policy or by expand(), and stays."""
    costs = task.costs
    if not rules.moves_tasks or (row.pool != task.pool and row.id not in view.moved):
        return {row.pool: costs.get(row.pool, task.shortest)}
    if row.id in rules.stay_home:  # Airflow fails a task that gets stuck in a queue three times
        return {task.pool: costs.get(task.pool, task.shortest)}
    queue = view.own_queue(row)
    if rules.queues and queue != view.blueprint.queues[task.task_id]:
        kept = {
            pool: cost for pool, cost in costs.items() if pool == task.pool or rules.queues.get(pool, queue) == queue
        }
        return kept or {task.pool: task.shortest}
    return costs


def _read_unfinished(job: Job, row: Any, view: RunView, rules: Rules) -> None:
    task, state = job.task, row.state
    seconds = task.costs.get(row.pool, task.shortest)
    costs = _pools_once_started(task, row) if state in ON_A_WORKER else _usable_pools(task, row, view, rules)
    if row.next_method:
        costs, seconds = {pool: min(cost, RESUME_SECONDS) for pool, cost in costs.items()}, min(seconds, RESUME_SECONDS)
        job.shortest = min(job.shortest, RESUME_SECONDS)
    if costs is not task.costs:
        job.choices = fastest_first(costs, row.pool)
    if state == "scheduled":
        job.status = READY
    elif state in ON_A_WORKER:
        job.status, job.pool, job.estimate = RUNNING, row.pool, seconds
    elif state in PARKED_STATES:
        job.status = PARKED
    if job.status != PENDING:
        job.since = min(row.since.timestamp(), rules.now) if row.since else rules.now


def _read_finished(job: Job, row: Any, first_pokes: Mapping[Any, float]) -> None:
    task, run = job.task, job.run
    job.status, job.pool, job.estimate = DONE, row.pool, task.costs.get(row.pool, task.shortest)
    if (costs := _pools_once_started(task, row)) is not task.costs:
        job.choices = fastest_first(costs, row.pool)
    job.ended = row.since.timestamp() if row.since else run.started
    queued = row.queued.timestamp() if row.queued else math.inf
    # A task that ended before its run was cleared is no part of this attempt's work.
    job.took = job.ended - queued if run.arrival <= queued < job.ended else 0.0
    if job.took:
        job.since = queued
        _read_earlier_stints(job, row, first_pokes, job.ended)


def _pools_once_started(task: Task, row: Any) -> dict[str, float]:
    """All of them, so that the promise knows where stock Airflow would have run it, unless a cluster policy chose."""
    return task.costs if row.pool in task.costs else {row.pool: task.shortest}


def _read_earlier_stints(job: Job, row: Any, first_pokes: Mapping[Any, float], now: float) -> None:
    """When it first had a worker, and how long it has been deferred or rescheduled since."""
    first = first_pokes.get(row.id) if first_pokes else None
    if first is not None:
        job.first_started, job.delay = first, max((now if job.status == PENDING else job.since) - first, 0.0)
    elif row.started:
        job.first_started = first = row.started.timestamp()
        if job.status == PARKED or row.resumed:
            job.delay = max((now if job.status == PARKED else row.resumed.timestamp()) - first, 0.0)
    elif job.status == RUNNING:
        job.first_started = job.since


def deadlines(blueprint: AirflowDag, dag: Dag, due: float) -> Mapping[Task, float]:
    hinted = ((task, blueprint.by_id[task.task_id].hints.deadline) for task in dag.tasks)
    moments: dict[object, float] = {}
    return {
        task: moments.get(hint) or moments.setdefault(hint, deadline_after(hint, due, blueprint.zone))
        for task, hint in hinted
        if hint is not None
    }


def known_rows(header: Any, blueprint: AirflowDag, reported: RowCounts | None) -> RowCounts:
    """The run's input size from its `conf`, and what its tasks have reported."""
    known = reported or RowCounts()
    given = header.conf.get("rows") if isinstance(header.conf, dict) else None
    if given is not None:
        try:
            known.rows_in = input_rows(blueprint, given) | known.rows_in
        except InputError as problem:
            report_once(f"DAG {blueprint.dag_id!r}: 'rows' in a run's conf is ignored: {problem}")
    return known
