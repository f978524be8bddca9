"""What people and schedulers tell each other through our table: boosts, objectives, and that one is planning."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TypeVar

import msgspec
from airflow.models.dagrun import DagRun
from airflow.models.log import Log
from airflow.utils.session import create_session
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from ...core.errors import InputError
from ...core.model.run import RunKey
from ...core.objectives import Weights
from ..settings import Settings
from . import table as store

ANNOUNCE_SECONDS = 15.0
LONGEST_BOOST = 7 * 86400.0

Notice = TypeVar("Notice")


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
    objectives: Weights | None = None  # as configured, if `policy` is the choice of the adaptive one


class Objectives(msgspec.Struct):
    weights: Weights
    format: int = 1


def announce(settings: Settings, policy: str, configured: Weights | None) -> None:
    own = Presence(settings.mode, policy, time.time(), objectives=configured)
    with suppress(IntegrityError), create_session(scoped=False) as session:
        store.write(session, "presence", "scheduler", msgspec.json.encode(own))


def presence(session: Session) -> Presence | None:
    """Of a scheduler that is alive. A command's own configuration may not be the scheduler's."""
    found = _read_one(session, "presence", Presence)
    return found if found and time.time() - found.time < 4 * ANNOUNCE_SECONDS else None


def policy_in_force(session: Session) -> str | None:
    """None if no scheduler is ordering tasks for us."""
    found = presence(session)
    return found.policy if found and found.mode == "on" else None


def objectives(session: Session) -> Weights | None:
    """Those that someone has set in place of the configured ones."""
    found = _read_one(session, "objectives", Objectives)
    return found.weights if found else None


def set_objectives(session: Session, weights: Weights | None, user: str) -> None:
    """The caller commits."""
    if weights:
        store.write(session, "objectives", "scheduler", msgspec.json.encode(Objectives(weights)))
    else:
        store.delete(session, "objectives", ["scheduler"])
    session.add(Log(event="etlsched.objectives", owner=user, extra=msgspec.json.encode(weights or {}).decode()))


def _read_one(session: Session, kind: str, shape: type[Notice]) -> Notice | None:
    stored = store.read(session, kind).get("scheduler") if store.exists(session) else None
    return msgspec.json.decode(stored, type=shape) if stored else None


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
    found = presence(session)
    if seconds is not None and not (found and (found.mode, found.policy, found.objectives) == ("on", "default", None)):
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
