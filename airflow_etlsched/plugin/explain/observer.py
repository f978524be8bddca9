"""The queue and its future as the scheduler sees them, worked out in another process from the same code."""

from __future__ import annotations

import math
import time
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta

import msgspec
from airflow.configuration import conf
from airflow.jobs.job import Job
from airflow.models.dagrun import DagRun
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from ...core.decide import decide, ordering_for
from ...core.default.priority import declared_priority
from ...core.explain import explain
from ...core.model.reason import RankReason
from ...core.model.run import DONE, RUNNING, Run
from ...core.options import NO_PROMISE, MaxDelay, read_max_delay
from ...core.plan import Plan
from ...core.policies import POLICIES, Policy
from ...simulation.forecast import Forecast, Present, forecast
from ..history.executions import by_task, finished_runs, read_executions
from ..history.overheads import Overheads
from ..settings import with_limits
from ..store.heartbeat import Presence, presence
from ..sync import queries
from ..sync.estimated_dags import LAUNCH_SECONDS
from ..sync.executor_limits import ExecutorLimits
from ..sync.promise_review import PromiseReview
from ..sync.state_sync import StateSync
from . import upcoming
from .read_context import ReadContext

SET_UP_SECONDS = 0.3  # inside a task, around its own code; history includes it and hints do not
RECENT_RUNS = 20
REMEASURE_SECONDS = 60.0
SAMPLE_BUDGET = 100_000  # simulated tasks
MIN_SAMPLES, MAX_SAMPLES = 9, 49
RELEARN_SECONDS = 10.0


class Waiting(msgspec.Struct):
    position: int
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    pool: str
    slots: int
    rank: float  # the longest path from its start to its run's end
    run_remaining: float  # if the run never waited
    since: float
    expected_start: float | None
    rank_reason: RankReason = msgspec.field(name="standing")  # its name in the released JSON
    priority: int
    cause: str
    reason: str
    behind: tuple[str, str, str] | None  # whose reservation it would delay


@dataclass(slots=True)
class RunOutlook:
    dag_id: str
    run_id: str
    state: str
    since: float
    boosted_until: float | None
    finish: float | None = None
    low: float | None = None
    high: float | None = None
    deadline: float | None = None
    deadline_task: str | None = None
    chance_late: float | None = None
    stock_finish: float | None = None  # when stock Airflow would have ended it
    promised: float | None = None  # that, plus max_delay


@dataclass(slots=True)
class Bar:
    dag_id: str
    run_id: str
    task_id: str
    pool: str
    slots: int
    start: float
    end: float
    kind: str  # running, reserved or forecast


@dataclass(slots=True)
class Snapshot:
    now: float
    policy: str | None  # None under stock ordering
    schedulers: int
    pools: dict[str, float]
    queue: list[Waiting]
    runs: list[RunOutlook]
    bars: list[Bar]


def live_schedulers(session: Session) -> int:
    threshold = timedelta(seconds=conf.getint("scheduler", "scheduler_health_check_threshold"))
    alive = (Job.state == "running", Job.latest_heartbeat > datetime.now(UTC) - threshold)
    return session.scalar(select(func.count()).where(Job.job_type == "SchedulerJob", *alive)) or 0


class Observer:
    """It never writes. A later snapshot reads only what has changed since the last."""

    def __init__(self, session: Session) -> None:
        self._context = ReadContext(session)
        self._sync: StateSync | None = None
        self._review: PromiseReview | None = None
        self._learned: dict[str, float] = {}
        self._measured = (-math.inf, 0.0)

    def snapshot(self, session: Session, ranges: bool = True) -> Snapshot:
        scheduler, schedulers = presence(session), live_schedulers(session)
        scheduler = scheduler if scheduler and scheduler.mode == "on" else None
        sync = self._update(session, self._policy_of(scheduler), schedulers)
        state, policy = sync.state, sync.settings.policy
        plan = decide(state, policy, thorough=policy.reservations < math.inf)

        runs = [view.run for view in sync.views.values() if not view.header.paused]
        runs += [run for run in upcoming.queued_runs(session, sync) if run.key not in state.runs]
        present = Present(
            state, runs, upcoming.due_runs(session, sync), queries.max_active_runs(session), self._handover(session)
        )
        size = sum(job.status != DONE for run in runs for job in run.jobs) or 1
        future = forecast(present, policy, min(max(SAMPLE_BUDGET // size, MIN_SAMPLES), MAX_SAMPLES) * ranges)
        return Snapshot(
            state.now,
            scheduler.policy if scheduler else None,
            schedulers,
            state.capacity,
            _queue(sync, plan, future),
            _runs(sync, runs, future),
            _bars(plan, future),
        )

    def _handover(self, session: Session) -> float:
        """What Airflow adds to each task here, beyond the launch that estimates already include."""
        if time.time() > self._measured[0] + REMEASURE_SECONDS:
            recent = session.execute(finished_runs().order_by(DagRun.id.desc()).limit(RECENT_RUNS)).all()
            executions, overheads = read_executions(session, [run.id for run in recent]), Overheads()
            for run in recent:
                if blueprint := self._context.dag_cache.latest(session, run.dag_id):
                    overheads.add(blueprint, by_task(blueprint, executions.get(run.id, ())))
            total = sum(overheads.typical())
            # History shows when a successor was scheduled, but a worker is seen to be free up to a loop later.
            loop = conf.getfloat("scheduler", "scheduler_idle_sleep_time")
            self._measured = (time.time(), max(total - LAUNCH_SECONDS, loop) if total else loop + SET_UP_SECONDS)
        return self._measured[1]

    def _policy_of(self, scheduler: Presence | None) -> Policy:
        """With the scheduler's own limits: this process may be configured differently."""
        if scheduler is None or scheduler.policy not in POLICIES:
            return POLICIES["airflow"]
        own = self._context.settings.policy
        max_delay = read_max_delay(scheduler.max_delay) if scheduler.max_delay else own.max_delay or MaxDelay()
        max_wait = own.max_wait if scheduler.max_wait is None else scheduler.max_wait
        return with_limits(POLICIES[scheduler.policy], max_wait, max_delay)

    def _update(self, session: Session, policy: Policy, schedulers: int) -> StateSync:
        context, now = self._context, time.time()
        if self._sync is None or vars(self._sync.settings.policy) != vars(policy):
            settings = replace(context.settings, policy=policy, pools=frozenset())
            self._sync = StateSync(settings, context.estimator, context.dag_cache)
            self._review = PromiseReview(self._sync) if policy.max_delay else None
        stale = [name for name in queries.active_dags(session) if now - self._learned.get(name, 0.0) > RELEARN_SECONDS]
        memories = context.estimator.memory.dags
        before = {name: memories[name].learned_until for name in stale if name in memories}
        if stale:
            context.learner.catch_up(session, stale)
        self._learned |= dict.fromkeys(stale, now)
        self._sync.invalidate({n for n in stale if n in memories and memories[n].learned_until != before.get(n)})
        limits = ExecutorLimits.seen_from_outside(schedulers, queries.tasks_on_workers(session))
        self._sync.update(session, time.time(), limits)
        if self._review:
            self._review.work(session)
        return self._sync


def _queue(sync: StateSync, plan: Plan, future: Forecast) -> list[Waiting]:
    now = sync.state.now
    waiting: list[Waiting] = []
    remaining: dict[Run, float] = {}
    for job, entry in ordering_for(sync.state, sync.settings.policy).in_order().items():
        row, placed = sync.views[job.run.key].rows.get(job), future.placed.get(job)
        if row is None:
            continue
        if job.run not in remaining:
            remaining[job.run] = _remaining(job.run, now)
        reason = None if job in plan.starts else explain(plan, job)
        waiting.append(
            Waiting(
                len(waiting) + 1,
                *job.run.key,
                job.task.task_id,
                row.map_index,
                placed.pool if placed else job.choices[0][0],
                job.slots,
                job.task.tail + job.seconds,
                remaining[job.run],
                job.since,
                placed.start if placed else None,
                entry.reason,
                declared_priority(job),
                reason.cause.value if reason else "starting",
                reason.detail if reason else "nothing holds it back, so it starts in the scheduler's next loop",
                (*reason.behind.run.key, reason.behind.task.task_id) if reason and reason.behind else None,
            )
        )
    return waiting


def _remaining(run: Run, now: float) -> float:
    own = (job for job in run.jobs if job.status != DONE)
    return max(job.task.tail + (job.seconds_left(now) if job.status == RUNNING else job.seconds) for job in own)


def _runs(sync: StateSync, runs: list[Run], future: Forecast) -> list[RunOutlook]:
    found = [
        RunOutlook(
            *run.key,
            "running" if run.key in sync.views else "queued",
            run.arrival,
            sync.boosts.get(run.key),
            **asdict(future.runs[run.key]),
        )
        for run in runs
    ]
    max_delay, stock_ends = sync.settings.policy.max_delay, sync.state.latest_starts.stock_ends
    for run, outlook in zip(runs, found, strict=True):
        outlook.stock_finish = end = stock_ends.get(run.key)
        if end is not None and max_delay and max_delay != NO_PROMISE and not run.backfill:
            outlook.promised = end + max_delay.allowance(end - run.arrival)
    found += [RunOutlook(*key, "paused", v.run.arrival, None) for key, v in sync.views.items() if v.header.paused]
    return sorted(found, key=lambda run: (run.finish or math.inf, run.dag_id, run.run_id))


def _bars(plan: Plan, future: Forecast) -> list[Bar]:
    kinds = {
        id(future.placed[job]): "reserved" for job in plan.reservations() if job.slots > 1 and job in future.placed
    }
    kinds |= {id(row): "running" for job, row in future.placed.items() if job.status == RUNNING}
    return [
        Bar(
            row.dag_id, row.run_id, row.task_id, row.pool, row.slots, row.start, row.end, kinds.get(id(row), "forecast")
        )
        for row in future.rows
    ]
