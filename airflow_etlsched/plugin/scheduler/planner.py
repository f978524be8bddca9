"""One scheduler loop's decision: read, decide, and write the moves."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from airflow.configuration import conf
from airflow.models.dagrun import DagRun
from airflow.utils.sqlalchemy import with_row_locks
from sqlalchemy import select, tuple_, update
from sqlalchemy.orm import Session

from ...core.capacity.contention import room_for_all
from ...core.decide import decide
from ...core.model.run import Job, RunKey
from ...core.plan import Plan
from ...core.state import State
from ..store import moves
from ..sync import queries
from ..sync.dags import report_once
from ..sync.executor_limits import ExecutorLimits
from ..sync.state_sync import MIN_GRACE, StateSync
from .gate import Passes
from .review_pace import ReviewPace

MAX_GRACE = 30.0  # seconds
MAX_REFUSALS = 3
REFUSAL_MEMORY = 60.0  # seconds
ROOM_SECONDS = 10.0  # how long "room for all" is trusted: a pool may shrink, or a task be cleared


@dataclass(slots=True)
class Decision:
    plan: Plan
    passes: Passes
    chosen: dict[Any, Job] = field(default_factory=dict)  # by row id
    waiting: int = 0  # scheduled rows that were planned for, chosen or not
    moves: int = 0


class Planner:
    def __init__(self, sync: StateSync) -> None:
        self.sync = sync
        self._batch = conf.getint("scheduler", "max_tis_per_query") or None
        self._max_put_first = conf.getint("scheduler", "max_dagruns_per_loop_to_schedule") // 2
        self._refusals: dict[Any, int] = {}
        self._refused_at: dict[Any, tuple[float, RunKey]] = {}
        self._room_until = -math.inf
        self._loop_seconds = 1.0
        self._reviews = ReviewPace(sync) if sync.settings.policy.max_delay else None
        self.policy = sync.settings.policy  # under `adaptive`, the one that it has chosen

    def has_nothing_to_decide(self, session: Session) -> bool:
        """The runs of the last plan cannot get in each other's way, and no other has started."""
        return time.monotonic() < self._room_until and queries.running_runs(session) <= self.sync.views.keys()

    @property
    def needs_review(self) -> bool:
        return self._reviews is not None and self._reviews.is_overdue

    def prepare(self, session: Session, limits: ExecutorLimits, deadline: float) -> bool:
        """Brings the state and the promise up to date, by `deadline` on the monotonic clock. True if no run can get in
        another's way."""
        now = time.time()
        self._room_until = -math.inf
        self._forget_old_refusals(now)
        self.sync.update(session, now, limits, lambda: time.monotonic() > deadline)
        has_room = self._has_room(limits.parallelism)
        if self._reviews:
            # Half of the time that is left stays for the decision.
            self._reviews.step(session, not has_room, (time.monotonic() + deadline) / 2)
        return has_room

    def plan(self, session: Session, limits: ExecutorLimits, deadline: float) -> Decision:
        sync, has_room = self.sync, self.prepare(session, limits, deadline)
        plan = decide(sync.state, self.policy, out_of_time=lambda: time.monotonic() > deadline)
        _report_small_pools(sync.state)
        if has_room:
            self._room_until = time.monotonic() + ROOM_SECONDS

        # Airflow admits at most one batch a loop, in its own order, so a longer list would let it skip our first.
        scheduled = [(job, row) for job in plan.starts if (row := sync.views[job.run.key].rows.get(job))]
        chosen = {row.id: job for job, row in (scheduled if has_room else scheduled[: self._batch])}
        left_to_airflow = [
            row.id for view in sync.views.values() for row in view.unknown if sync.settings.manages(row.pool)
        ]
        unreadable = sorted({dag_id for dag_id, _ in sync.unreadable})
        passes = Passes([*chosen, *left_to_airflow], unreadable, sorted(sync.settings.pools))
        decision = Decision(plan, passes, chosen, sum(len(view.rows) for view in sync.views.values()))
        if not has_room:
            self._count_refusals(decision, sync.state.now)
        return decision

    def _has_room(self, parallelism: float) -> bool:
        views = self.sync.views.values()
        # With more than two batches of tasks, order matters even if all fit: the last would wait several loops.
        workers = min(parallelism, 2 * (self._batch or math.inf))
        is_known = not any(view.may_widen or view.unknown for view in views)
        return is_known and room_for_all((view.run for view in views), self.sync.state.capacity, workers)

    def carry_out(self, session: Session, decision: Decision) -> None:
        self._move(session, decision)
        self._examine_first(session, decision)

    def _move(self, session: Session, decision: Decision) -> None:
        wanted = []
        for job in decision.chosen.values():
            view, pool = self.sync.views[job.run.key], decision.plan.starts[job][0]
            if pool != (row := view.rows[job]).pool:
                own_queue = view.own_queue(row)
                queue = own_queue if pool == job.task.pool else self.sync.settings.queues.get(pool, own_queue)
                wanted.append((row, moves.Move(pool, queue, own_queue)))
                self.sync.changes.expire(job.run.key)
        if wanted:
            moved = moves.carry_out(session, wanted)
            decision.moves = len(moved)
            for row, _ in wanted:
                if row.id not in moved:
                    decision.passes.ids.remove(row.id)

    def _examine_first(self, session: Session, decision: Decision) -> None:
        """Airflow examines only a few runs in each loop. Put first those whose next task we are keeping a slot for."""
        views = self.sync.views
        keys = list({job.run.key: None for job in decision.plan.starts if job not in views[job.run.key].rows})
        if keys and len(views) > 2 * self._max_put_first:
            runs = select(DagRun.id).where(tuple_(DagRun.dag_id, DagRun.run_id).in_(keys[: self._max_put_first]))
            locked = list(session.scalars(with_row_locks(runs, of=DagRun, session=session, skip_locked=True)))
            change = update(DagRun).where(DagRun.id.in_(locked)).values(last_scheduling_decision=None)
            session.execute(change.execution_options(synchronize_session=False))

    def _count_refusals(self, decision: Decision, now: float) -> None:
        """A task that Airflow keeps refusing, for a reason that we do not model, must not keep others from its slot."""
        self._refusals = {row_id: self._refusals.get(row_id, -1) + 1 for row_id in decision.chosen}
        for row_id, refusals in self._refusals.items():
            if refusals >= MAX_REFUSALS and self.sync.settings.mode == "on":
                job = decision.chosen[row_id]
                report_once(f"Airflow does not admit {job.run.key[0]}.{job.task.task_id}, so no slot is kept for it")
                self._refused_at[row_id] = (now, job.run.key)
                self.sync.refused.add(row_id)
                self.sync.changes.expire(job.run.key)

    def admitted(self, row_ids: Iterable[Any]) -> None:
        for row_id in row_ids:
            self._refusals.pop(row_id, None)

    def loop_took(self, seconds: float) -> None:
        self._loop_seconds += (seconds - self._loop_seconds) / 4
        self.sync.grace = min(max(MIN_GRACE, 3 * self._loop_seconds), MAX_GRACE)

    def _forget_old_refusals(self, now: float) -> None:
        for row_id, (when, key) in list(self._refused_at.items()):
            if now - when > REFUSAL_MEMORY:
                del self._refused_at[row_id]
                self.sync.refused.discard(row_id)
                self.sync.changes.expire(key)


def _report_small_pools(state: State) -> None:
    """Stock Airflow logs these problems, but we hide the tasks that have them from it."""
    for pool in state.wanted:
        if pool.name not in state.capacity:
            report_once(f"tasks wait for pool {pool.name!r}, which does not exist")
        elif (widest := max(pool.ready_widths)) > pool.capacity:
            report_once(f"a task waits for {widest} slot(s) of pool {pool.name!r}, which has {pool.capacity:g}")
