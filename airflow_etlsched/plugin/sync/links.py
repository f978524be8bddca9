"""Which runs wait for which: through sensors, triggered DAGs and assets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime, time

from sqlalchemy.orm import Session

from ...core.model.dag import Dag, Task
from ...core.model.run import Job, Need, Run, RunKey
from . import queries
from .dags import AirflowDag, named_tasks, watched_tasks
from .run_view import RunView, deadlines
from .sensors import Watch

MAX_CONSUMERS = 16  # future runs followed from one run's assets
MAX_CHILDREN = 16  # triggered runs followed from one mapped task

Lookup = Callable[[str], tuple[AirflowDag, Dag] | None]  # a DAG's latest version
DatedRun = tuple[str, datetime]  # DAG and logical date


class SensorLinks:
    """Works out the needs of runs with sensors again, when they or the DAGs that they watch have changed."""

    def __init__(self) -> None:
        self._changed: set[str] = set()  # DAGs
        self._finished: set[DatedRun] = set()

    def note_change(self, dag_id: str) -> None:
        self._changed.add(dag_id)

    def forget_finished_runs(self) -> None:
        self._finished = set()

    def changed_needs(
        self, session: Session, views: Collection[RunView], latest: Lookup
    ) -> Iterator[tuple[Run, list[Need]]]:
        """A caller that stops early is offered the same runs again."""
        changed = self._changed
        watching = [
            view
            for view in (views if changed else ())
            if view.open_sensors
            and (view.run.key[0] in changed or any(watch.dag_id in changed for _, watch in _open_watches(view)))
        ]
        if watching:
            active = defaultdict(list)
            for view in views:
                active[view.run.key[0]].append(view)
            awaited = {
                dated for view in watching for _, watch in _open_watches(view) if (dated := _awaited_run(view, watch))
            }
            self._finished |= queries.runs_that_have_ended(session, awaited - self._finished)
            for view in watching:
                needs = sensor_needs(view, active, self._finished, latest)
                if list(map(_facts, needs)) != list(map(_facts, view.run.needs)):
                    yield view.run, needs
        self._changed = set()


def _open_watches(view: RunView) -> Iterator[tuple[Task, Watch]]:
    return ((task, watch) for task in view.open_sensors for watch in view.blueprint.watches[task.task_id])


def _facts(need: Need) -> tuple[object, ...]:
    return need.task, need.run_key, need.dag, need.targets, need.met, need.sure


def _awaited_run(view: RunView, watch: Watch) -> DatedRun | None:
    return None if watch.date_offset is None else (watch.dag_id, view.date - watch.date_offset)


def sensor_needs(
    view: RunView, active: Mapping[str, Sequence[RunView]], finished: Collection[DatedRun], latest: Lookup
) -> list[Need]:
    needs: list[Need] = []
    for task, watch in _open_watches(view):
        others = [other for other in active.get(watch.dag_id, ()) if other is not view]
        if watch.triggers:
            starts = view.open_sensors[task]
            found, is_to_come = _triggered_runs(others, list(filter(None, starts))), task.polls and None in starts
        elif awaited := _awaited_run(view, watch):
            found = [other for other in others if other.header.logical_date == awaited[1]]
            is_to_come = not found and awaited not in finished
        else:  # a guess: the same date, or else the nearest earlier one
            earlier = sorted((other for other in others if other.date <= view.date), key=lambda o: (o.date, o.run.key))
            found, is_to_come = earlier[-1:], False
        needs += [_need(task, watch, other) for other in found]
        if is_to_come and watch.exact and watch.dag_id != view.run.key[0] and (target := latest(watch.dag_id)):
            needs.append(Need(task, (watch.dag_id, ""), target[1], (), creates=watch.triggers))
    return _merged(needs)


def _merged(needs: list[Need]) -> list[Need]:
    """One for each task and run that it waits for, though the instances of a mapped sensor may watch several tasks."""
    merged: dict[tuple[Task, RunKey], Need] = {}
    for need in needs:
        if (first := merged.setdefault((need.task, need.run_key), need)) is not need:
            first.targets = list(dict.fromkeys([*first.targets, *need.targets]))
            first.met, first.sure = first.met and need.met, first.sure and need.sure
    return list(merged.values())


def _triggered_runs(others: list[RunView], starts: list[float]) -> list[RunView]:
    """A guess: the first runs to arrive after the task's instances started, one for each."""
    first = min(starts, default=None)
    later = [other for other in others if first is not None and other.run.arrival >= first]
    return sorted(later, key=lambda other: (other.run.arrival, other.run.key))[: min(len(starts), MAX_CHILDREN)]


def _need(task: Task, watch: Watch, other: RunView) -> Need:
    targets = [other.run.dag.by_id[name] for name in watched_tasks(watch, other.blueprint)]
    is_resolved = bool(named_tasks(watch, other.blueprint)) or not (watch.task_ids or watch.group_id)
    sure = watch.exact and watch.date_offset is not None and is_resolved
    return Need(task, other.run.key, other.run.dag, targets, other.unfinished.isdisjoint(targets), sure)


def future_consumers(view: RunView, consumers: Mapping[str, Mapping[str, list[str]]], latest: Lookup) -> list[Run]:
    """Stand-ins for the runs that this run's assets will trigger, so that their priority and deadlines reach it."""
    runs, seen = [view.run], {view.run.dag.dag_id}
    for producer in runs:  # grows
        for dag_id, outlets in sorted(consumers.get(producer.dag.dag_id, {}).items()):
            targets = [producer.dag.by_id[name] for name in outlets if name in producer.dag.by_id]
            is_done = not targets or (producer is view.run and view.unfinished.isdisjoint(targets))
            if dag_id in seen or len(runs) > MAX_CONSUMERS or is_done or not (found := latest(dag_id)):
                continue
            seen.add(dag_id)
            blueprint, dag = found
            run = Run(dag, f"(after {'/'.join(view.run.key)})", view.run.arrival, view.run.backfill, speculative=True)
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
