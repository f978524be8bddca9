"""Waking the tasks that wait for another DAG, when what they wait for has ended."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from airflow.jobs.job import Job
from airflow.models.dagrun import DagRun
from airflow.models.renderedtifields import RenderedTaskInstanceFields
from airflow.models.taskinstance import TaskInstance as TI
from airflow.models.trigger import Trigger
from airflow.utils.sqlalchemy import with_row_locks
from sqlalchemy import or_, select
from sqlalchemy.orm import Session, lazyload

from .agenda import Change
from .inputs import IN_PROGRESS
from .pokes import ExtraPoke, poke_early, restore
from .reports import Reports
from .targets import Ending, Target, endings
from .triggers import RESTARTABLE, read_trigger, restart_trigger

WAITING = ("up_for_reschedule", "deferred")
# Airflow does not serialize `execution_delta`, so a rescheduled sensor may be waiting for a run of any logical date.
MAX_GUESSES = 3

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Waiter:
    run_id: int
    target: Target | None  # None if it waits for something else
    runs: Collection[Any]  # the ids or logical dates of the target's runs, as far as they are known
    guesses: int  # how often it may yet be woken for another run
    since: datetime | None = None  # when it last looked for itself; None while it is not waiting
    woken_for: set[Ending] = field(default_factory=set)

    def expects(self, ending: Ending) -> bool:
        return ending.run_id in self.runs or ending.logical_date in self.runs


class Sensors:
    def __init__(self, job_id: int, reports: Reports, dag_of: Callable[..., Any]) -> None:
        self._job_id, self._reports, self._dag_of = job_id, reports, dag_of
        self._waiters: dict[Any, Waiter] = {}  # by task instance
        self._to_check: set[Any] = set()
        self._extra_pokes: dict[Any, tuple[int, ExtraPoke]] = {}

    def review(self, session: Session, changes: Mapping[int, Change]) -> set[int]:
        """Returns the runs in which a sensor's next poke has moved."""
        moved = self._restore_regular_pokes(session)
        if changes:
            self._follow(session, changes)
            dag_ids = {change.dag_id for change in changes.values()}
            self._to_check |= {row for row, one in self._waiters.items() if one.target and one.target.dag_id in dag_ids}
        by_target: dict[Target, dict[Any, datetime]] = defaultdict(dict)
        for row_id in self._to_check:
            if (waiter := self._waiters.get(row_id)) and waiter.target and waiter.since:
                by_target[waiter.target][row_id] = waiter.since
        self._to_check = set()
        for target, waiting in by_target.items():
            ended = endings(session, target, min(waiting.values()))
            for row_id, since in waiting.items():
                waiter = self._waiters[row_id]
                news = {ending for ending in ended if ending.at > since} - waiter.woken_for
                if self._wake(session, row_id, waiter, news):
                    moved.add(waiter.run_id)
        return moved

    def _follow(self, session: Session, changes: Mapping[int, Change]) -> None:
        for row_id, waiter in list(self._waiters.items()):
            if change := changes.get(waiter.run_id):
                waiter.since = None
                if change.fingerprint is None:
                    del self._waiters[row_id]
        run_ids = [
            run_id
            for run_id, change in changes.items()
            if change.fingerprint and any(state in change.fingerprint.states for state in WAITING)
        ]
        if not run_ids:
            return
        query = select(TI.id, DagRun.id, TI.queued_dttm).join(TI.dag_run).outerjoin(TI.trigger)
        can_be_woken = or_(TI.state == "up_for_reschedule", Trigger.classpath.in_(RESTARTABLE))
        for row_id, run_id, queued in session.execute(
            query.where(DagRun.id.in_(run_ids), TI.state.in_(WAITING), can_be_woken)
        ).all():
            if row_id not in self._waiters:
                self._waiters[row_id] = self._read_waiter(session, row_id, run_id)
            self._waiters[row_id].since = queued
            self._to_check.add(row_id)

    def _read_waiter(self, session: Session, row_id: Any, run_id: int) -> Waiter:
        task_instance = session.get_one(TI, row_id)
        if task_instance.trigger is not None:
            return Waiter(run_id, *read_trigger(task_instance.trigger), guesses=0)
        # Rendered fields resolve templates and mapped arguments, but are kept only for a DAG's latest runs.
        fields = RenderedTaskInstanceFields.get_templated_fields(task_instance, session=session)
        if fields is None:
            dag = self._dag_of(dag_run=task_instance.dag_run, session=session)
            fields = vars(dag.get_task(task_instance.task_id)) if dag and dag.has_task(task_instance.task_id) else {}
        return Waiter(run_id, Target.named_in(fields), [task_instance.dag_run.logical_date], MAX_GUESSES)

    def _wake(self, session: Session, row_id: Any, waiter: Waiter, news: set[Ending]) -> bool:
        """Returns whether a poke was brought forward."""
        is_expected = any(map(waiter.expects, news))
        if not news or not (is_expected or waiter.guesses):
            return False
        task_instance = _locked(session, row_id)
        if task_instance is None or row_id in self._extra_pokes or self._reports.is_pending(task_instance):
            self._to_check.add(row_id)
            return False
        poke = None
        if task_instance.state == "deferred":
            restart_trigger(session, task_instance)
        elif task_instance.state == "up_for_reschedule" and self._is_ours(session, task_instance):
            poke = poke_early(session, task_instance)
        if poke:
            self._extra_pokes[row_id] = waiter.run_id, poke
            waiter.guesses -= not is_expected
            log.info("etlsched: waking %s, since its target has ended", task_instance)
        waiter.woken_for |= news
        return poke is not None

    def _is_ours(self, session: Session, task_instance: TI) -> bool:
        """Only the scheduler that queued a poke knows whether its executor has reported on it."""
        if task_instance.queued_by_job_id in (self._job_id, None):
            return True
        owner = session.get(Job, task_instance.queued_by_job_id)
        return owner is None or not owner.is_alive()

    def _restore_regular_pokes(self, session: Session) -> set[int]:
        if not self._extra_pokes:
            return set()
        moved = set()
        states: Any = session.execute(select(TI.id, TI.state).where(TI.id.in_(self._extra_pokes))).all()
        self._extra_pokes = {row_id: self._extra_pokes[row_id] for row_id, _ in states}
        for row_id in (row_id for row_id, state in states if state not in IN_PROGRESS):
            run_id, poke = self._extra_pokes[row_id]
            if (sensor := _locked(session, row_id)) and restore(session, sensor, poke):
                del self._extra_pokes[row_id]
                moved.add(run_id)
        return moved


def _locked(session: Session, row_id: Any) -> TI | None:
    query = select(TI).where(TI.id == row_id).options(lazyload(TI.dag_run)).execution_options(populate_existing=True)
    found: TI | None = session.scalar(with_row_locks(query, of=TI, session=session, skip_locked=True))
    return found
