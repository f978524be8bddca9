"""What a scheduler's executors call in each loop: plan before Airflow queues tasks, and catch up afterwards."""

from __future__ import annotations

import logging
import math
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from airflow.executors.base_executor import BaseExecutor
from sqlalchemy.orm import Session

from ...core.errors import InputError, OutOfTime
from ..history.learner import Learner
from ..settings import Settings, read_settings
from ..store.heartbeat import Heartbeat
from ..sync import queries
from ..sync.dag_cache import DagCache
from ..sync.executor_limits import ExecutorLimits
from ..sync.state_sync import StateSync
from . import gate, metrics
from .adaptive import PolicyChooser
from .fallback import Fallback, logged
from .planner import Decision, Planner

WARM_UP_SECONDS = 3.0
BUDGET_SPENT = 0.7  # of time_budget; the rest is for the step that is under way by then
UNCONTENDED_PAUSE = 10.0  # seconds between steps of learning, while no task has to wait
LEARNING_FAILED = "learning failed; estimates stay as they are"

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Loop:
    """What has happened so far in one scheduler loop."""

    started: float = field(default_factory=time.monotonic)
    reached_planning: bool = False
    passes: gate.Passes | None = None
    decision: Decision | None = None
    queued: set[Any] = field(default_factory=set)  # ids of rows

    @property
    def bypassed_us(self) -> bool:
        missed_filter = self.passes is not None and not self.passes.applied
        return bool(self.queued) and (not self.reached_planning or missed_filter)


class Controller:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._dag_cache = DagCache()
        self._estimator = settings.estimator()
        self._learner = Learner(self._estimator, self._dag_cache)
        self._planner = self._new_planner()
        self._chooser = PolicyChooser(settings.policy) if settings.policy.adaptation else None
        self._heartbeat = Heartbeat(settings, self._chooser.configured if self._chooser else None)
        self._fallback = Fallback()
        self._loop = _Loop()
        self._holds_tasks = False  # as of the last decision
        self._learned_at = -math.inf
        self._first_executor: BaseExecutor | None = None

    def _new_planner(self) -> Planner:
        return Planner(StateSync(self.settings, self._estimator, self._dag_cache))

    def warm_up(self) -> None:
        """A restart is often followed by a burst of runs, whose first decision needs estimates."""
        with logged(LEARNING_FAILED):
            self._learner.step(WARM_UP_SECONDS)

    def before_admission(self, executors: list[BaseExecutor]) -> None:
        loop = self._loop
        if loop.reached_planning or self._fallback.is_permanent:
            return
        loop.reached_planning = True
        session, started = None, time.monotonic()
        try:
            if not self._fallback.skips_this_loop():
                session = gate.scheduler_session()
                self._plan(session, executors)
        except OutOfTime:
            self._fallback.for_this_loop("time_budget is spent, and the next loop goes on reading")
        except Exception:
            self._planner, loop.passes, loop.decision = self._new_planner(), None, None
            self._fallback.for_this_loop("planning failed", with_traceback=True)
            if session is not None:
                # PostgreSQL refuses every statement after a failed one. The scheduler has nothing uncommitted here,
                # and itself rolls back at this point when another scheduler has the lock.
                with logged("rollback failed"):
                    session.rollback()
        if (took := time.monotonic() - started) > self.settings.time_budget:
            self._fallback.after_overrun(took)

    def _plan(self, session: Session, executors: list[BaseExecutor]) -> None:
        started, settings = time.monotonic(), self.settings
        if self._planner.has_nothing_to_decide(session):
            self._holds_tasks = False
            return
        limits = ExecutorLimits(executors)
        passes = gate.Passes(pools_other_than=sorted(settings.pools))
        deadline = started + BUDGET_SPENT * settings.time_budget
        if limits.free_workers > 0 and queries.anything_scheduled(session) and gate.lock_out_other_schedulers(session):
            decision = self._planner.plan(session, limits, deadline)
            if settings.mode == "on":
                self._planner.carry_out(session, decision)
            self._loop.decision, passes = decision, decision.passes
            metrics.record_planning_time(time.monotonic() - started)
        elif self._planner.needs_review and queries.anything_scheduled(session):
            # Nothing can be admitted in this loop, but the next decision needs the promise up to date.
            with suppress(OutOfTime):
                self._planner.prepare(session, limits, deadline)
        if settings.mode == "on":
            gate.admit_only(session, passes)
            self._loop.passes = passes

    def on_queued(self, row_id: Any) -> None:
        self._loop.queued.add(row_id)

    def after_loop(self, executor: BaseExecutor) -> None:
        """Each executor calls this once a loop, outside the scheduler's transactions."""
        self._first_executor = self._first_executor or executor
        if executor is not self._first_executor:
            return
        loop, self._loop = self._loop, _Loop()
        with logged("could not record the loop"):
            self._record(loop)
        if self._fallback.is_permanent:
            return
        if self._chooser and loop.decision:
            with logged("could not choose a policy; the last choice stays"):
                self._planner.policy = self._chooser.step(self._planner.sync.state)
        # While every task starts at once, estimates decide nothing and the loop's speed is all that counts.
        is_uncontended = bool(loop.queued) and not self._holds_tasks
        if not is_uncontended or time.monotonic() >= self._learned_at + UNCONTENDED_PAUSE:
            with logged(LEARNING_FAILED):
                self._learn()

    def _record(self, loop: _Loop) -> None:
        self._planner.loop_took(time.monotonic() - loop.started)
        if loop.bypassed_us:
            self._fallback.until_restart()
        if decision := loop.decision:
            self._planner.admitted(loop.queued)
            self._holds_tasks = decision.waiting > len(decision.plan.starts)
            metrics.record_decision(decision)
            if self.settings.mode == "shadow":
                metrics.record_shadow_difference(decision, loop.queued, self._planner.sync.views.values())

    def _learn(self) -> None:
        self._learned_at = time.monotonic()
        if learned := self._learner.step():
            self._planner.sync.invalidate(learned)
        if self._learner.persists:
            self._heartbeat.beat(self._planner.policy.name)


@cache
def shared_controller() -> Controller | None:
    """None leaves the executor exactly as Airflow ships it."""
    try:
        settings = read_settings()
        log.info("etlsched: mode %s, policy %s", settings.mode, settings.policy.name)
        return None if settings.mode == "off" else Controller(settings)
    except InputError as problem:
        log.error("etlsched: %s; stock ordering applies", problem)
        return None
