"""What the executors of one scheduler share: a planner, a learner, and the rule that neither may harm the loop."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from airflow.executors.base_executor import BaseExecutor
from sqlalchemy.orm import Session

from ...core.errors import InputError
from .. import compat
from ..history.learner import Learner
from ..settings import Settings, read_settings
from ..store import notices
from ..sync import queries
from ..sync.dag_cache import Catalog
from ..sync.executor_limits import Crews
from ..sync.state_sync import Mirror, OutOfTime
from . import gate
from .adaptive import Helm
from .planner import Decision, Planner

REST_PER_OVERRUN = 10  # times as long as a plan took that was over budget
WARM_UP_SECONDS = 3.0
FLOWING_PAUSE = 10.0  # between steps of learning
MAX_REST = 300.0
TRACEBACK_INTERVAL = 60.0
LEARNING_FAILED = "learning failed; estimates stay as they are"

log = logging.getLogger(__name__)


@contextmanager
def _logged(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        log.exception("etlsched: %s", failure)


class Control:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._catalog = Catalog()
        self._estimator = settings.estimator()
        self._learner = Learner(self._estimator, self._catalog)
        self._planner = self._new_planner()
        self._helm = Helm(settings.policy) if settings.policy.adaptation else None
        self._stats = compat.metrics()
        self._planned = False  # in this loop
        self._passes: gate.Passes | None = None
        self._decision: Decision | None = None
        self._queued: list[Any] = []
        self._rest_until = -math.inf
        self._last_loop = time.monotonic()
        self._last_traceback = -math.inf
        self._stood_aside = False
        self._held = False  # some task, in the last decision
        self._learned_at = -math.inf
        self._announced = ("", -math.inf)
        self._first_executor: BaseExecutor | None = None

    def _new_planner(self) -> Planner:
        return Planner(Mirror(self.settings, self._estimator, self._catalog))

    def warm_up(self) -> None:
        """A restart is often followed by a burst, whose first decision should not be made blind."""
        with _logged(LEARNING_FAILED):
            self._learner.step(WARM_UP_SECONDS)

    def before_admission(self, executors: list[BaseExecutor]) -> None:
        if self._planned or self._stood_aside:
            return
        self._planned = True
        session = None
        try:
            session = gate.scheduler_session()
            self._plan(session, executors)
        except OutOfTime:
            self._fall_back("still reading the database")
        except Exception:
            self._planner, self._passes, self._decision = self._new_planner(), None, None
            self._fall_back("planning failed", with_traceback=True)
            if session is not None:
                # PostgreSQL refuses every statement after a failed one. The scheduler has nothing uncommitted here,
                # and itself rolls back at this point when another scheduler has the lock.
                with _logged("rollback failed"):
                    session.rollback()

    def _plan(self, session: Session, executors: list[BaseExecutor]) -> None:
        started = time.monotonic()
        if started < self._rest_until:
            self._stats.incr("etlsched.fallbacks")
            return
        if self._planner.has_nothing_to_decide(session):
            self._held = False
            return
        free_workers = sum(executor.parallelism - executor.slots_occupied for executor in executors)
        # Airflow also holds all executors together to [core] parallelism.
        parallelism = min(sum(executor.parallelism for executor in executors), compat.parallelism())
        free_workers = min(free_workers, parallelism - sum(executor.slots_occupied for executor in executors))
        passes = gate.Passes(pools_other_than=sorted(self.settings.pools))
        if free_workers > 0 and queries.anything_scheduled(session) and gate.lock_out_other_schedulers(session):
            self._planner.mirror.crews = Crews(executors, parallelism)
            decision = self._planner.plan(session, parallelism, free_workers, started + self.settings.time_budget)
            if self.settings.mode == "on":
                self._planner.carry_out(session, decision)
            self._decision, passes = decision, decision.passes
            took = time.monotonic() - started
            self._stats.timing("etlsched.planning_time", took * 1000)
            if took > self.settings.time_budget:
                self._rest_until = time.monotonic() + min(REST_PER_OVERRUN * took, MAX_REST)
                log.warning("etlsched: planning took %.1f s, over time_budget; stock ordering for a while", took)
        if self.settings.mode == "on":
            gate.admit_only(session, passes)
            self._passes = passes

    def _fall_back(self, why: str, with_traceback: bool = False) -> None:
        now = time.monotonic()
        with_traceback = with_traceback and now - self._last_traceback > TRACEBACK_INTERVAL
        if with_traceback:
            self._last_traceback = now
        log.warning("etlsched: %s; stock ordering for this loop", why, exc_info=with_traceback)
        self._stats.incr("etlsched.fallbacks")

    def on_queued(self, row_id: Any) -> None:
        self._queued.append(row_id)

    def after_loop(self, executor: BaseExecutor) -> None:
        """Each executor calls this once a loop, outside the scheduler's transactions."""
        self._first_executor = self._first_executor or executor
        if executor is not self._first_executor:
            return
        with _logged("could not review the loop"):
            self._review_loop()
        has_decided = self._decision is not None
        # While every task starts at once, estimates decide nothing and the loop's speed is all that counts.
        is_flowing = bool(self._queued) and not self._held and time.monotonic() < self._learned_at + FLOWING_PAUSE
        self._planned, self._passes, self._decision, self._queued = False, None, None, []
        if self._stood_aside:
            return
        if self._helm and has_decided:
            with _logged("could not choose a policy; the last choice stays"):
                self._planner.policy = self._helm.steer(self._planner.mirror)
        if is_flowing:
            return
        self._learned_at = time.monotonic()
        with _logged(LEARNING_FAILED):
            if learned := self._learner.step():
                self._planner.mirror.invalidate(learned)
            chosen = self._planner.policy.name
            announced, when = self._announced
            if self._learner.persists and (chosen != announced or time.time() > when + notices.ANNOUNCE_SECONDS):
                self._announced = (chosen, time.time())
                notices.announce(self.settings, chosen, self._helm.configured if self._helm else None)

    def _review_loop(self) -> None:
        now = time.monotonic()
        self._planner.loop_seconds += (now - self._last_loop - self._planner.loop_seconds) / 4
        self._last_loop = now
        unseen = not self._planned or (self._passes is not None and not self._passes.applied)
        if self._queued and unseen and not self._stood_aside:
            self._stood_aside = True
            log.error(
                "etlsched: this Airflow queues tasks without passing the point where we plan, "
                "so etlsched stands aside and stock ordering applies until the scheduler restarts"
            )
        decision = self._decision
        if decision is None:
            return
        for row_id in self._queued:
            self._planner.admitted(row_id)
        plan, mirror = decision.plan, self._planner.mirror
        waiting = sum(len(view.rows) for view in mirror.views.values())
        self._held = waiting > len(plan.starts)
        self._stats.gauge("etlsched.held_tasks", waiting - len(decision.chosen))
        self._stats.gauge("etlsched.reservations", len(plan.reservations()))
        self._stats.incr("etlsched.gap_fills", len(set(plan.gap_fills) & set(decision.chosen.values())))
        self._stats.incr("etlsched.moves", decision.moves)
        if self.settings.mode == "shadow":
            self._record_difference(decision)

    def _record_difference(self, decision: Decision) -> None:
        queued = set(self._queued)
        instead = [str(job) for row_id, job in decision.chosen.items() if row_id not in queued]
        jobs = {row.id: job for view in self._planner.mirror.views.values() for job, row in view.rows.items()}
        held = [str(jobs[row_id]) for row_id in queued - decision.chosen.keys() if row_id in jobs]
        self._stats.incr("etlsched.shadow.same", len(queued) - len(held))
        self._stats.incr("etlsched.shadow.different", len(held))
        if held or instead:
            log.info("etlsched shadow: would have started %s and held %s", sorted(instead), sorted(held))


@cache
def shared_control() -> Control | None:
    """None leaves the executor exactly as Airflow ships it."""
    try:
        settings = read_settings()
        log.info("etlsched: mode %s, policy %s", settings.mode, settings.policy.name)
        return None if settings.mode == "off" else Control(settings)
    except InputError as problem:
        log.error("etlsched: %s; stock ordering applies", problem)
        return None
