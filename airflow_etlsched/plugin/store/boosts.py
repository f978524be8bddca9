"""Runs that a user has asked to go first."""

from __future__ import annotations

import time

import msgspec
from airflow.models.dagrun import DagRun
from airflow.models.log import Log
from sqlalchemy import select
from sqlalchemy.orm import Session

from ...core.errors import InputError
from ...core.model.run import RunKey
from . import table
from .heartbeat import presence

KIND = "boost"
LONGEST_BOOST = 7 * 86400.0


class Boost(msgspec.Struct):
    dag_id: str
    run_id: str
    until: float
    format: int = 1


def read_boosts(session: Session, now: float) -> dict[RunKey, float]:
    stored = table.read(session, KIND, Boost)
    return {(each.dag_id, each.run_id): each.until for each in stored.values() if each.until > now}


def boost(session: Session, dag_id: str, run_id: str | None, seconds: float | None, user: str) -> list[Boost]:
    """Boost one run, or all the DAG's active runs. No `seconds` undoes it. The caller commits."""
    if seconds is not None and not 0 < seconds <= LONGEST_BOOST:
        raise InputError("a boost lasts more than 0 seconds and at most 7 days")
    active = select(DagRun.id, DagRun.run_id).where(DagRun.dag_id == dag_id, DagRun.state.in_(("queued", "running")))
    runs = session.execute(active if run_id is None else active.where(DagRun.run_id == run_id)).all()
    if not runs:
        raise InputError(f"DAG {dag_id!r} has no active run" + (f" {run_id!r}" if run_id else ""))
    found = presence(session)
    if seconds is not None and not (found and (found.mode, found.policy, found.objectives) == ("on", "default", None)):
        raise InputError("a boost would have no effect: no scheduler is running etlsched's default policy")
    now, stored = time.time(), table.read(session, KIND, Boost) if table.exists(session) else {}
    changed = []
    for number, name in runs:
        if seconds is None and not (str(number) in stored and stored[str(number)].until > now):
            continue
        changed.append(each := Boost(dag_id, name, now + (seconds or 0.0)))
        if not table.write(session, KIND, str(number), msgspec.json.encode(each)):
            raise InputError(f"a newer release stored a boost for run {name!r}; change it with that release")
        stored.pop(str(number), None)
        event, extra = ("etlsched.boost", f'{{"seconds": {seconds:g}}}') if seconds else ("etlsched.unboost", None)
        session.add(Log(event=event, owner=user, extra=extra, dag_id=dag_id, run_id=name))
    if not changed:
        raise InputError(f"no such run of DAG {dag_id!r} is boosted")
    table.delete(session, KIND, [name for name, each in stored.items() if each.until <= now])
    return changed
