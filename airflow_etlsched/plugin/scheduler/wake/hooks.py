"""Where the waker enters Airflow's scheduler loop. Apart from the gate, only this leans on the inside of that loop."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from airflow.executors.local_executor import LocalExecutor
from airflow.jobs import scheduler_job_runner
from airflow.models.dagrun import DagRun
from sqlalchemy import event
from sqlalchemy.orm import ORMExecuteState, Session

from .inputs import Examination
from .supervisor import notice_exits_promptly
from .waker import Waker

GAUGE_SECONDS = 5.0

log = logging.getLogger(__name__)


class Clock:
    """Stands in for the `time` module in the scheduler's own module, which sleeps only between loops."""

    def __init__(self, sleep: Callable[[float], None]) -> None:
        self.sleep = sleep

    def __getattr__(self, name: str) -> Any:
        return getattr(time, name)


@cache
def hook_into(runner: Any) -> None:
    """Raises, having changed nothing, if something that it hooks is missing."""
    LoopHooks(runner).install()
    if any(isinstance(executor, LocalExecutor) for executor in runner.executors):
        notice_exits_promptly()


class LoopHooks:
    def __init__(self, runner: Any) -> None:
        self.waker = Waker(
            runner.job.id,
            runner.executors,
            runner.scheduler_dag_bag.get_dag_for_run,
            DagRun.DEFAULT_DAGRUNS_TO_EXAMINE,
            runner._scheduler_idle_sleep_time,
        )
        self._chosen: list[int] | None = None
        self._was_narrowed = False
        self._may_have_scheduled = True
        self._last_critical_section = -math.inf
        self._hooks: dict[tuple[Any, str], Any] = {
            (scheduler_job_runner, "time"): Clock(self.waker.sleep),
            (runner, "_do_scheduling"): self._do_scheduling,
            (runner, "_schedule_dag_run"): self._schedule_dag_run,
            (runner, "_critical_section_enqueue_task_instances"): self._critical_section,
            (runner, "_process_executor_events"): self._process_executor_events,
            (DagRun, "get_running_dag_runs_to_examine"): self._get_running_dag_runs_to_examine,
            **{(executor, "queue_workload"): partial(self._queue_workload, executor) for executor in runner.executors},
        }
        self._stock = {place: getattr(*place) for place in self._hooks}

    def install(self) -> None:
        for place, hook in self._hooks.items():
            setattr(*place, partial(hook, self._stock[place]) if callable(hook) else hook)

    def _do_scheduling(self, stock: Any, *args: Any, **kwargs: Any) -> Any:
        self._chosen, self._was_narrowed = self.waker.before_loop(), False
        self._may_have_scheduled = True
        queued = stock(*args, **kwargs)
        if self._chosen is not None and not self._was_narrowed:
            log.error("etlsched: this Airflow chooses the runs to examine elsewhere; stock timing applies")
            for place, original in self._stock.items():
                setattr(*place, original)
        return queued

    def _get_running_dag_runs_to_examine(self, stock: Any, *args: Any, **kwargs: Any) -> Any:
        """Airflow's own query, with its filters and locks, narrowed to the chosen runs and those that are new."""
        chosen, session = self._chosen, kwargs.get("session")
        if chosen is None or not isinstance(session, Session):
            return stock(*args, **kwargs)
        is_new = DagRun.last_scheduling_decision.is_(None) & DagRun.id.not_in(self.waker.agenda.passed_by())

        def narrow(execution: ORMExecuteState) -> None:
            statement: Any = execution.statement
            if execution.is_select and not self._was_narrowed and statement.column_descriptions[0]["expr"] is DagRun:
                execution.statement = statement.where(DagRun.id.in_(chosen) | is_new)
                self._was_narrowed = True

        event.listen(session, "do_orm_execute", narrow)
        try:
            runs = list(stock(*args, **kwargs))
        finally:
            event.remove(session, "do_orm_execute", narrow)
        self.waker.agenda.note_taken({run.id: run.dag_id for run in runs})
        self._may_have_scheduled = bool(runs) or self.waker.saw_scheduled_tasks
        return runs

    def _schedule_dag_run(self, stock: Any, dag_run: DagRun, *args: Any, **kwargs: Any) -> Any:
        started, last_decision = time.monotonic(), dag_run.last_scheduling_decision
        callback = stock(dag_run, *args, **kwargs)
        # Airflow may give up before it decides anything, as when the DAG is missing. The run then keeps its turns.
        if self._chosen is not None and (at := dag_run.last_scheduling_decision) and at != last_decision:
            examination = Examination(dag_run.dag, dag_run.start_date, at, time.monotonic() - started)
            self.waker.agenda.note_examined(dag_run.id, examination)
        return callback

    def _critical_section(self, stock: Any, *args: Any, **kwargs: Any) -> Any:
        """Leaving this out while there is nothing to queue pays for the polling. Its gauges still need refreshing."""
        if not self._may_have_scheduled and time.monotonic() < self._last_critical_section + GAUGE_SECONDS:
            return 0
        self._last_critical_section = time.monotonic()
        return stock(*args, **kwargs)

    def _queue_workload(self, executor: Any, stock: Any, workload: Any, *args: Any, **kwargs: Any) -> None:
        stock(workload, *args, **kwargs)
        if task_instance := getattr(workload, "ti", None):
            self.waker.reports.expect(executor, task_instance)

    def _process_executor_events(self, stock: Any, executor: Any, *args: Any, **kwargs: Any) -> Any:
        self.waker.reports.note_received(executor)
        return stock(executor, *args, **kwargs)
