"""One scheduler loop's decision: read, decide, and write the moves."""

from __future__ import annotations

import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from airflow.configuration import conf
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance as TI
from airflow.utils.sqlalchemy import with_row_locks
from sqlalchemy import select, tuple_, update
from sqlalchemy.orm import Session

from ..core.decide import decide
from ..core.plan import Plan
from ..core.runs import Job, RunKey
from .dags import report_once
from .gate import Passes
from .mirror import Mirror

MIN_GRACE, MAX_GRACE = 5.0, 30.0  # seconds that a slot is kept for a task that Airflow has yet to schedule
MAX_REFUSALS = 3
REFUSAL_MEMORY = 60.0  # seconds


@dataclass(slots=True)
class Decision:
    plan: Plan
    passes: Passes
    chosen: dict[Any, Job] = field(default_factory=dict)  # by row id
    moves: int = 0


class Planner:
    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror
        self._batch = conf.getint("scheduler", "max_tis_per_query") or None
        self._max_nudges = conf.getint("scheduler", "max_dagruns_per_loop_to_schedule") // 2
        self._refusals: dict[Any, int] = {}
        self._refused_at: dict[Any, tuple[float, RunKey]] = {}
        self.loop_seconds = 1.0
        self.policy = mirror.settings.policy  # under `adaptive`, the one that it has chosen

    def plan(self, session: Session, parallelism: float, free_workers: float, deadline: float) -> Decision:
        mirror, state, now = self.mirror, self.mirror.state, time.time()
        self._forgive(now)
        mirror.sync(session, now, min(max(MIN_GRACE, 3 * self.loop_seconds), MAX_GRACE), deadline)
        state.resize(state.capacity, parallelism)
        state.free_workers = free_workers
        plan = decide(state, self.policy)

        # Airflow admits one batch a loop, in its own order. Only the front of a plan is sound without the rest.
        scheduled = [(job, row) for job in plan.starts if (row := mirror.views[job.run.key].rows.get(job))]
        chosen = {row.id: job for job, row in scheduled[: self._batch]}
        left_to_airflow = [
            row.id for view in mirror.views.values() for row in view.unknown if mirror.settings.manages(row.pool)
        ]
        unreadable = sorted({dag_id for dag_id, _ in mirror.unreadable})
        passes = Passes([*chosen, *left_to_airflow], unreadable, sorted(mirror.settings.pools))
        decision = Decision(plan, passes, chosen)
        self._count_refusals(decision, now)
        return decision

    def carry_out(self, session: Session, decision: Decision) -> None:
        self._move(session, decision)
        self._nudge(session, decision)

    def _move(self, session: Session, decision: Decision) -> None:
        moves: dict[tuple[str, str], list[Any]] = defaultdict(list)
        for row_id, job in decision.chosen.items():
            view, pool = self.mirror.views[job.run.key], decision.plan.starts[job][0]
            if pool != view.rows[job].pool:
                own_queue = view.blueprint.queues[job.task.task_id]
                queue = own_queue if pool == job.task.pool else self.mirror.settings.queues.get(pool, own_queue)
                moves[pool, queue].append(row_id)
                self.mirror.expire(job.run.key)
        for (pool, queue), ids in moves.items():
            # A plain UPDATE would wait for whoever has the row, and the whole scheduler with it.
            waiting = select(TI.id).where(TI.id.in_(ids), TI.state == "scheduled")
            locked = list(session.scalars(with_row_locks(waiting, of=TI, session=session, skip_locked=True)))
            change = update(TI).where(TI.id.in_(locked)).values(pool=pool, queue=queue)
            session.execute(change.execution_options(synchronize_session=False))
            decision.moves += len(locked)
            for row_id in set(ids) - set(locked):
                decision.passes.ids.remove(row_id)

    def _nudge(self, session: Session, decision: Decision) -> None:
        """Airflow looks at a few runs a loop, longest unseen first. Put next those for which slots are being kept."""
        views = self.mirror.views
        keys = list({job.run.key: None for job in decision.plan.starts if job not in views[job.run.key].rows})
        if keys and len(views) > 2 * self._max_nudges:
            runs = select(DagRun.id).where(tuple_(DagRun.dag_id, DagRun.run_id).in_(keys[: self._max_nudges]))
            locked = list(session.scalars(with_row_locks(runs, of=DagRun, session=session, skip_locked=True)))
            change = update(DagRun).where(DagRun.id.in_(locked)).values(last_scheduling_decision=None)
            session.execute(change.execution_options(synchronize_session=False))

    def _count_refusals(self, decision: Decision, now: float) -> None:
        """A task that Airflow keeps refusing, for a reason that we do not model, must not keep others from its slot."""
        self._refusals = {row_id: self._refusals.get(row_id, -1) + 1 for row_id in decision.chosen}
        for row_id, refusals in self._refusals.items():
            if refusals >= MAX_REFUSALS and self.mirror.settings.mode == "on":
                job = decision.chosen[row_id]
                report_once(f"Airflow does not admit {job.run.key[0]}.{job.task.task_id}, so no slot is kept for it")
                self._refused_at[row_id] = (now, job.run.key)
                self.mirror.refused.add(row_id)
                self.mirror.expire(job.run.key)

    def admitted(self, row_id: Any) -> None:
        self._refusals.pop(row_id, None)

    def _forgive(self, now: float) -> None:
        for row_id, (when, key) in list(self._refused_at.items()):
            if now - when > REFUSAL_MEMORY:
                del self._refused_at[row_id]
                self.mirror.refused.discard(row_id)
                if key in self.mirror.views:
                    self.mirror.expire(key)
