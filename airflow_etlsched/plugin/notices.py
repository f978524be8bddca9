"""What people and schedulers tell each other through our table: boosts, and that a scheduler is planning."""

from __future__ import annotations

import time
from contextlib import suppress

import msgspec
from airflow.models.dagrun import DagRun
from airflow.models.log import Log
from airflow.utils.session import create_session
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from ..core.errors import InputError
from ..core.runs import RunKey
from . import store
from .settings import Settings

ANNOUNCE_SECONDS = 15.0
LONGEST_BOOST = 7 * 86400.0


class Boost(msgspec.Struct):
    dag_id: str
    run_id: str
    until: float
    format: int = 1


class Presence(msgspec.Struct):
    mode: str
    policy: str
    time: float
    format: int = 1


def announce(settings: Settings) -> None:
    presence = Presence(settings.mode, settings.policy.name, time.time())
    with suppress(IntegrityError), create_session(scoped=False) as session:
        store.write(session, "presence", "scheduler", msgspec.json.encode(presence))


def policy_in_force(session: Session) -> str | None:
    """None if no scheduler is ordering tasks for us. A command's own configuration may not be the scheduler's."""
    for stored in store.read(session, "presence").values() if store.exists(session) else ():
        presence = msgspec.json.decode(stored, type=Presence)
        if presence.mode == "on" and time.time() - presence.time < 4 * ANNOUNCE_SECONDS:
            return presence.policy
    return None


def _stored_boosts(session: Session) -> dict[str, Boost]:
    return {name: msgspec.json.decode(stored, type=Boost) for name, stored in store.read(session, "boost").items()}


def boosts(session: Session, now: float) -> dict[RunKey, float]:
    return {(each.dag_id, each.run_id): each.until for each in _stored_boosts(session).values() if each.until > now}


def boost(session: Session, dag_id: str, run_id: str | None, seconds: float | None, user: str) -> list[Boost]:
    """Boost one run, or all the DAG's active runs. No `seconds` undoes it. The caller commits."""
    if seconds is not None and not 0 < seconds <= LONGEST_BOOST:
        raise InputError("a boost lasts more than 0 seconds and at most 7 days")
    active = select(DagRun.id, DagRun.run_id).where(DagRun.dag_id == dag_id, DagRun.state.in_(("queued", "running")))
    runs = session.execute(active if run_id is None else active.where(DagRun.run_id == run_id)).all()
    if not runs:
        raise InputError(f"DAG {dag_id!r} has no active run" + (f" {run_id!r}" if run_id else ""))
    if seconds is not None and policy_in_force(session) != "default":
        raise InputError("a boost would have no effect: no scheduler is running etlsched's default policy")
    now, stored = time.time(), _stored_boosts(session) if store.exists(session) else {}
    changed = []
    for number, name in runs:
        if seconds is None and not (str(number) in stored and stored[str(number)].until > now):
            continue
        changed.append(each := Boost(dag_id, name, now + (seconds or 0.0)))
        store.write(session, "boost", str(number), msgspec.json.encode(each))
        stored.pop(str(number), None)
        event, extra = ("etlsched.boost", f'{{"seconds": {seconds:g}}}') if seconds else ("etlsched.unboost", None)
        session.add(Log(event=event, owner=user, extra=extra, dag_id=dag_id, run_id=name))
    if not changed:
        raise InputError(f"no such run of DAG {dag_id!r} is boosted")
    store.delete(session, "boost", [name for name, each in stored.items() if each.until <= now])
    return changed
