"""Which runs wait for which: through sensors, triggered DAGs and assets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, time

from sqlalchemy.orm import Session

from ...core.model.dag import Dag
from ...core.model.run import Job, Need, Run
from ...core.state import State
from . import queries
from .dags import AirflowDag, Watch, watched_tasks
from .run_view import RunView, deadlines, is_done

MAX_CONSUMERS = 16  # future runs followed from one run's assets

Lookup = Callable[[str], tuple[AirflowDag, Dag] | None]  # a DAG's latest version


class SensorLinks:
    """Keeps the needs of runs with sensors up to date, as they and the runs that they watch change."""

    def __init__(self) -> None:
        self._changed: set[str] = set()  # DAGs
        self._finished_dates: set[tuple[str, datetime]] = set()

    def note_change(self, dag_id: str) -> None:
        self._changed.add(dag_id)

    def forget_finished_runs(self) -> None:
        self._finished_dates = set()

    def update(self, session: Session, state: State, views: Collection[RunView], latest: Lookup) -> None:
        watching = [
            view
            for view in (views if self._changed else ())
            if view.blueprint.watches
            and not self._changed.isdisjoint({view.run.key[0], *(w.dag_id for w in view.blueprint.watches.values())})
        ]
        if watching:
            active = defaultdict(list)
            for view in views:
                active[view.run.key[0]].append(view)
            dates = {
                (watch.dag_id, view.header.logical_date)
                for view in watching
                for watch in open_watches(view).values()
                if view.header.logical_date
            }
            self._finished_dates |= queries.finished_runs_on(session, dates - self._finished_dates)
            for view in watching:
                state.depart(view.run)
                view.run.needs = sensor_needs(view, active, self._finished_dates, latest)
                state.arrive(view.run)
        self._changed = set()


def open_watches(view: RunView) -> dict[str, Watch]:
    """A sensor that resumes from its trigger has done its waiting."""
    watches = view.blueprint.watches
    jobs = (job for job in view.run.jobs if not (job in view.rows and view.rows[job].next_method))
    return {job.task.task_id: watches[job.task.task_id] for job in jobs if job.task.task_id in watches}


def sensor_needs(
    view: RunView, active: Mapping[str, Sequence[RunView]], finished: set[tuple[str, datetime]], latest: Lookup
) -> list[Need]:
    """Airflow does not serialize `execution_delta` or `execution_date_fn`, so the run that a sensor watches is a guess.

    It is the one with the same logical date or, if there is none, the nearest earlier active one.
    """
    needs = []
    date = view.header.logical_date
    for name, watch in open_watches(view).items():
        task, others = view.run.dag.by_id[name], [other for other in active.get(watch.dag_id, ()) if other is not view]
        if watch.triggers:
            others = [other for other in others if other.run.arrival >= view.run.arrival]
        elif date is not None:
            if (watch.dag_id, date) in finished:
                continue
            others = [other for other in others if (other.header.logical_date or other.header.run_after) <= date]
        if others:
            other = max(others, key=lambda other: (other.header.logical_date or other.header.run_after, other.run.key))
            targets = [other.run.dag.by_id[target] for target in watched_tasks(watch, other.blueprint)]
            needs.append(Need(task, other.run.key, other.run.dag, targets, met=is_done(other.run, targets)))
        elif watch.dag_id != view.run.dag.dag_id and (found := latest(watch.dag_id)):
            needs.append(Need(task, (watch.dag_id, ""), found[1], ()))
    return needs


def future_consumers(view: RunView, consumers: Mapping[str, Mapping[str, list[str]]], latest: Lookup) -> list[Run]:
    """Stand-ins for the runs that this run's assets will trigger, so that their priority and deadlines reach it."""
    runs, seen = [view.run], {view.run.dag.dag_id}
    for producer in runs:  # grows
        for dag_id, outlets in sorted(consumers.get(producer.dag.dag_id, {}).items()):
            targets = [producer.dag.by_id[name] for name in outlets if name in producer.dag.by_id]
            if (
                dag_id in seen
                or len(runs) > MAX_CONSUMERS
                or is_done(producer, targets)
                or not (found := latest(dag_id))
            ):
                continue
            seen.add(dag_id)
            blueprint, dag = found
            run = Run(dag, f"(after {'/'.join(view.run.key)})", view.run.arrival, view.run.backfill)
            run.jobs = [Job(run, task) for task in dag.tasks]
            run.needs = [Need(task, producer.key, producer.dag, targets) for task in dag.tasks if not task.parents]
            # A deadline given as a duration only starts to count when the run exists.
            run.deadlines = {
                task: moment
                for task, moment in deadlines(blueprint, dag, view.header.run_after.timestamp()).items()
                if isinstance(blueprint.by_id[task.task_id].hints.deadline, time)
            }
            runs.append(run)
    return runs[1:]
