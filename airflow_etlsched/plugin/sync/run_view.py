"""One DAG run's rows, turned into the core's run and jobs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from ...core.errors import InputError
from ...core.model.dag import Dag, Task, fastest_first
from ...core.model.run import DONE, PARKED, PENDING, READY, RUNNING, Job, Run
from ...estimates.hints import deadline_after
from ...estimates.volumes import Counts, input_rows
from ..store.moves import MoveRecord
from .dags import AirflowDag, report_once
from .queries import FINISHED_STATES, ON_A_WORKER, PARKED_STATES

RESUME_SECONDS = 5.0  # what a task usually has left after its trigger fires


@dataclass(slots=True, eq=False)
class RunView:
    run: Run
    blueprint: AirflowDag
    header: Any  # the run's own row
    rows: dict[Job, Any] = field(default_factory=dict)  # of the jobs that Airflow could admit now
    unknown: list[Any] = field(default_factory=list)  # scheduled rows that are left to Airflow
    moved: Mapping[Any, MoveRecord] = field(default_factory=dict)  # the scheduled rows that we have moved, by id
    expires: float = math.inf
    may_widen: bool = False  # a mapped task has yet to be expanded
    consumers: list[Run] = field(default_factory=list)  # the runs that its assets will trigger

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


def view_run(
    header: Any, rows: list[Any], moved: Mapping[Any, MoveRecord], blueprint: AirflowDag, dag: Dag, rules: Rules
) -> RunView:
    due = header.run_after.timestamp()
    started = (header.start_date or header.run_after).timestamp()
    run = Run(dag, header.run_id, (header.queued_at or header.start_date or header.run_after).timestamp())
    run.backfill = bool(header.backfill)
    run.deadlines = deadlines(blueprint, dag, due)
    run.started, run.timeout = started, blueprint.timeout
    view = RunView(run, blueprint, header, moved=moved)

    by_task: dict[str, list[Any]] = defaultdict(list)
    for row in rows:
        by_task[row.task_id].append(row)
    for name in by_task.keys() - dag.by_id.keys():
        view.unknown += [row for row in by_task[name] if row.state == "scheduled"]

    succeeded: dict[Task, float] = {}  # and when
    last_end = started
    for task in dag.ordered:
        own, outline = by_task.get(task.task_id, []), blueprint.by_id[task.task_id]
        unblocked = None
        if all(parent in succeeded for parent in task.parents):
            unblocked = max((succeeded[parent] for parent in task.parents), default=started)
        if own and all(row.state == "success" for row in own):
            succeeded[task] = max(row.since.timestamp() if row.since else started for row in own)
        elif outline.instant and unblocked is not None:
            succeeded[task] = unblocked
        # Airflow schedules a successor a loop or more late. Meanwhile lesser work would take its slot.
        imminent = unblocked is not None and rules.now < unblocked + rules.grace
        imminent = imminent and task.task_id in blueprint.predictable and not header.paused
        numbers: set[int] = set()
        for row in own:
            if row.state in FINISHED_STATES:
                last_end = max(last_end, row.since.timestamp() if row.since else started)
                continue
            number = row.map_index
            while number in numbers:  # passes of a loop, and their mapped tasks, repeat indexes
                number += 1
            numbers.add(number)
            job = Job(run, task, None if number < 0 else number)
            view.may_widen |= row.map_index < 0 and task.task_id in blueprint.mapped
            if row.state is not None:
                job.count = 1.0
            _read_row(job, row, view, rules)
            if job.status == READY and (header.paused or not rules.is_ours(row)):
                job.status = PENDING
                if not header.paused:
                    view.unknown.append(row)
            elif job.status == READY:
                view.rows[job] = row
            elif row.state is None and unblocked is not None and imminent and rules.is_ours(row):
                job.status, job.since = READY, unblocked
                view.expires = min(view.expires, unblocked + rules.grace)
            run.jobs.append(job)
        if outline.repeats and numbers and task.instances > len(own):
            passes_to_come = Job(run, task)
            passes_to_come.name += " (later passes)"
            passes_to_come.count = task.instances - len(own)
            for job in run.jobs[-len(numbers) :]:
                job.count = 1.0
            run.jobs.append(passes_to_come)
    run.idle_since = max(last_end, min((job.since for job in run.jobs if job.status == READY), default=rules.now))
    return view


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


def _read_row(job: Job, row: Any, view: RunView, rules: Rules) -> None:
    task = job.task
    job.slots = row.pool_slots
    seconds = task.costs.get(row.pool, task.shortest)
    costs = _usable_pools(task, row, view, rules)
    if row.next_method:
        costs, seconds = {pool: min(cost, RESUME_SECONDS) for pool, cost in costs.items()}, min(seconds, RESUME_SECONDS)
        job.shortest = min(job.shortest, RESUME_SECONDS)
    if costs is not task.costs:
        job.choices = fastest_first(costs, row.pool)
    if row.state == "scheduled":
        job.status = READY
    elif row.state in ON_A_WORKER:
        job.status, job.pool, job.estimate = RUNNING, row.pool, seconds
    elif row.state in PARKED_STATES:
        job.status = PARKED
    if job.status != PENDING:
        job.since = min(row.since.timestamp(), rules.now) if row.since else rules.now


def deadlines(blueprint: AirflowDag, dag: Dag, due: float) -> Mapping[Task, float]:
    hinted = ((task, blueprint.by_id[task.task_id].hints.deadline) for task in dag.tasks)
    moments: dict[object, float] = {}
    return {
        task: moments.get(hint) or moments.setdefault(hint, deadline_after(hint, due, blueprint.zone))
        for task, hint in hinted
        if hint is not None
    }


def is_done(run: Run, tasks: list[Task]) -> bool:
    return not any(job.task in tasks and job.status != DONE for job in run.jobs)


def known_rows(header: Any, blueprint: AirflowDag, reported: Counts | None) -> Counts:
    """The run's input size from its `conf`, and what its tasks have reported."""
    known = reported or Counts()
    given = header.conf.get("rows") if isinstance(header.conf, dict) else None
    if given is not None:
        try:
            known.rows_in = input_rows(blueprint, given) | known.rows_in
        except InputError as problem:
            report_once(f"DAG {blueprint.dag_id!r}: 'rows' in a run's conf is ignored: {problem}")
    return known
