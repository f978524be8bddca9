"""Why a task waits, in sentences that can be pasted into a chat."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance as TI
from sqlalchemy import select
from sqlalchemy.orm import Session

from ...core.errors import InputError
from ...core.model.reason import RankReason
from ...core.plan import Cause
from ...report.wording import duration, moment
from ..sync.dag_cache import DagCache
from ..sync.queries import FINISHED_STATES
from .observer import Snapshot, Waiting

NAMED = 3  # holders or upstream tasks
MAX_RUNS = 5
NOT_WAITING = {
    "running": "is running",
    "queued": "has its slot, and is waiting for a worker to pick it up",
    "scheduled": "has only just been scheduled, or is in a pool that etlsched leaves to Airflow",
    "deferred": "is deferred: it waits for its trigger, not for a slot",
    "awaiting_input": "is waiting for a person's input",
    "up_for_retry": "failed, and is waiting out its retry delay",
    "up_for_reschedule": "is a sensor, waiting for its next poke",
}

MayRead = Callable[[str], bool]


@dataclass(slots=True)
class Answer:
    dag_id: str
    run_id: str | None
    task_id: str | None
    cause: str
    sentences: list[str]
    expected_start: float | None = None


def why(
    session: Session, snapshot: Snapshot, dag_id: str, task_id: str | None, run_id: str | None, may_read: MayRead
) -> list[Answer]:
    """One answer for each active run, oldest first."""
    model = session.execute(
        select(DagModel.is_paused, DagModel.max_active_runs).where(DagModel.dag_id == dag_id)
    ).first()
    if model is None:
        raise InputError(f"Airflow has no DAG {dag_id!r}")
    query = select(DagRun.run_id, DagRun.state, DagRun.run_after, DagRun.run_type).where(DagRun.dag_id == dag_id)
    chosen = DagRun.state.in_(("queued", "running")) if run_id is None else DagRun.run_id == run_id
    runs = session.execute(query.where(chosen).order_by(DagRun.run_after).limit(MAX_RUNS)).all()
    if not runs and run_id is not None:
        raise InputError(f"DAG {dag_id!r} has no run {run_id!r}")
    if not runs:
        paused = ", and is paused" if model.is_paused else ""
        return [Answer(dag_id, None, task_id, "no run", [f"DAG {dag_id} has no active run{paused}."])]

    answers = []
    for run in runs:
        states = select(TI.task_id, TI.state).where(TI.dag_id == dag_id, TI.run_id == run.run_id)
        tasks: Any = session.execute(states.order_by(TI.task_id)).all()
        if task_id is not None and not any(name == task_id for name, _ in tasks):
            raise InputError(f"run {run.run_id!r} of DAG {dag_id!r} has no task {task_id!r}")
        answer = Answer(dag_id, run.run_id, task_id, "", [])
        waiting = (
            w for w in snapshot.queue if (w.dag_id, w.run_id) == (dag_id, run.run_id) and task_id in (None, w.task_id)
        )
        if held := _run_is_held(run, model, snapshot.now):
            answer.cause, answer.sentences = held[0], [f"Run {run.run_id} of {dag_id} {held[1]}."]
        elif first := next(waiting, None):
            answer.task_id, answer.cause, answer.expected_start = first.task_id, first.cause, first.expected_start
            answer.sentences = _in_the_queue(snapshot, first, may_read)
        else:
            _not_in_the_queue(session, snapshot, answer, tasks)
        if not snapshot.schedulers:
            answer.sentences.append("No scheduler is alive, so nothing will start until one is.")
        answers.append(answer)
    return answers


def _run_is_held(run: Any, model: Any, now: float) -> tuple[str, str] | None:
    if run.state not in ("queued", "running"):
        return "finished", f"is not waiting: it has ended as {run.state}"
    if model.is_paused:
        return "paused", "waits because the DAG is paused"
    if run.state == "queued" and run.run_after.timestamp() > now:
        return "not due", f"is not due yet: it starts {moment(run.run_after.timestamp(), now)}"
    if run.state == "queued":
        limit = (
            "its backfill's max_active_runs"
            if run.run_type == "backfill"
            else f"max_active_runs = {model.max_active_runs}"
        )
        return "max_active_runs", f"has not started: Airflow starts it as soon as {limit} allows"
    return None


def _in_the_queue(snapshot: Snapshot, task: Waiting, may_read: MayRead) -> list[str]:
    def name(dag_id: str, task_id: str) -> str:
        return f"{dag_id}.{task_id}" if may_read(dag_id) else "a task of another DAG"

    now = snapshot.now
    said = [
        f"{task.dag_id}.{task.task_id} in run {task.run_id} has waited {duration(now - task.since)}: {task.reason}."
    ]
    if task.behind:
        said.append(
            f"The reservation is for {name(task.behind[0], task.behind[2])}, which needs several slots at once."
        )
    if task.cause in (Cause.NO_POOL.value, "starting"):
        return said
    running = [bar for bar in snapshot.bars if bar.kind == "running"]
    if task.cause == Cause.RUN_LIMIT.value:
        running = [bar for bar in running if (bar.dag_id, bar.run_id) == (task.dag_id, task.run_id)]
    elif task.cause == Cause.TASK_LIMIT.value:
        running = [bar for bar in running if (bar.dag_id, bar.task_id.partition("[")[0]) == (task.dag_id, task.task_id)]
    elif task.cause != Cause.PARALLELISM.value:
        running = [bar for bar in running if bar.pool == task.pool]
    holders: Counter[str] = Counter()
    for bar in running:
        holders[bar.dag_id if may_read(bar.dag_id) else "other DAGs"] += bar.slots
    if holders:
        shown = ", ".join(f"{holder} ({slots})" for holder, slots in holders.most_common(NAMED))
        more = f" and {len(holders) - NAMED} more" if len(holders) > NAMED else ""
        said.append(
            f"The slots are held by {shown}{more}; the first should free {moment(min(b.end for b in running), now)}."
        )
    ahead = [
        w for w in snapshot.queue[: task.position - 1] if w.pool == task.pool or task.cause == Cause.PARALLELISM.value
    ]
    if task.rank_reason not in (RankReason.WORK_LEFT, RankReason.POLICY):
        said.append(f"Its place in the queue comes from {task.rank_reason}.")
    if ahead:
        grounds = Counter(_ground(other, task) for other in ahead)
        said.append(f"Tasks ahead of it: {', '.join(f'{n} {why}' for why, n in grounds.most_common(NAMED))}.")
    if task.expected_start is not None:
        said.append(f"It should start {moment(task.expected_start, now)}, in pool {task.pool}.")
    run = next((run for run in snapshot.runs if (run.dag_id, run.run_id) == (task.dag_id, task.run_id)), None)
    if run and run.promised and run.promised > now:
        said.append(f"Under max_delay, its run should end {moment(run.promised, now)} at the latest.")
    if snapshot.policy is None:
        said.append("etlsched is not ordering tasks here, so this is stock Airflow's order.")
    return said


def _ground(other: Waiting, task: Waiting) -> str:
    """Why `other` is ahead of `task`."""
    theirs, own = other.rank_reason, task.rank_reason
    if own is RankReason.SENSOR and theirs is not own:
        return "because it is a sensor that could only poll"
    if theirs in (RankReason.PROMISE, RankReason.MOVED_UP) and other.priority > task.priority:
        return "with a higher priority_weight"
    if theirs not in (RankReason.WEIGHT, RankReason.WORK_LEFT, RankReason.BACKFILL):
        return f"because of {theirs}"
    if other.priority > task.priority or (theirs is RankReason.WEIGHT and own is not theirs):
        return "with a higher priority_weight"
    if own is RankReason.BACKFILL and theirs is not own:
        return "in live runs, which go before backfills"
    if (other.dag_id, other.run_id) == (task.dag_id, task.run_id):
        return "earlier in its own run"
    return "in runs with less work left"


def _not_in_the_queue(
    session: Session, snapshot: Snapshot, answer: Answer, tasks: list[tuple[str, str | None]]
) -> None:
    own = [(name, state) for name, state in tasks if answer.task_id in (None, name)]
    unfinished = [(name, state) for name, state in own if state not in FINISHED_STATES]
    name, state = next(((n, s) for n, s in unfinished if s), None) or next(iter(unfinished or own), ("", None))
    subject = f"{answer.dag_id}.{name} in run {answer.run_id}"
    answer.task_id, answer.cause = name, str(state)
    if state is not None:
        answer.sentences = [f"{subject} {NOT_WAITING.get(state, f'is not waiting: it has ended as {state}')}."]
        return
    blueprint = DagCache().latest(session, answer.dag_id)
    upstream = blueprint.by_id[name].task.upstream if blueprint and name in blueprint.by_id else ()
    blockers = list(
        {f"{n} ({s or 'not started'})": None for n, s in tasks if n in upstream and s not in FINISHED_STATES}
    )
    answer.cause = "upstream" if blockers else "not scheduled"
    if blockers:
        more = f" and {len(blockers) - NAMED} more" if len(blockers) > NAMED else ""
        answer.sentences = [f"{subject} waits for its upstream: {', '.join(blockers[:NAMED])}{more}."]
    else:
        answer.sentences = [
            f"Airflow has not scheduled {subject} yet. If that lasts, look at depends_on_past and its trigger rule."
        ]
    key = (answer.dag_id, answer.run_id, name)
    starts = [bar.start for bar in snapshot.bars if (bar.dag_id, bar.run_id, bar.task_id.partition("[")[0]) == key]
    if blockers and starts:
        answer.expected_start = min(starts)
        answer.sentences.append(f"It should start {moment(answer.expected_start, snapshot.now)}.")
