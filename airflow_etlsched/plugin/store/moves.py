"""Moving scheduled tasks between pools, with a record in Airflow's audit log.

Only that record tells our move from a cluster policy's choice, for every scheduler and after a restart.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from airflow.models.log import Log
from airflow.models.taskinstance import TaskInstance as TI
from airflow.utils.sqlalchemy import with_row_locks
from sqlalchemy import select, tuple_, update
from sqlalchemy.orm import Session

from ..sync.dag_cache import chunks
from ..sync.dags import report_once

MOVED = "etlsched.move"
TAKEN_BACK = "stuck in queued reschedule"  # Airflow's own event


class Move(msgspec.Struct):
    to_pool: str
    to_queue: str
    own_queue: str  # before any move
    format: int = 1


@dataclass(slots=True)
class MoveRecord:
    """A row that is where we put it."""

    own_queue: str
    got_stuck: bool = False


def carry_out(session: Session, moves: Sequence[tuple[Any, Move]]) -> set[Any]:
    """Each is a row and its move. Returns the ids of the rows that could be moved."""
    # A plain UPDATE would wait for whoever has the row, and the whole scheduler with it.
    waiting = select(TI.id).where(TI.id.in_([row.id for row, _ in moves]), TI.state == "scheduled")
    locked = set(session.scalars(with_row_locks(waiting, of=TI, session=session, skip_locked=True)))
    ids_by_place: dict[tuple[str, str], list[Any]] = {}
    for row, move in moves:
        if row.id in locked:
            ids_by_place.setdefault((move.to_pool, move.to_queue), []).append(row.id)
            task = {name: getattr(row, name) for name in ("dag_id", "run_id", "task_id", "map_index")}
            session.add(Log(event=MOVED, owner="etlsched", extra=msgspec.json.encode(move).decode(), **task))
    for (pool, queue), ids in ids_by_place.items():
        change = update(TI).where(TI.id.in_(ids)).values(pool=pool, queue=queue)
        session.execute(change.execution_options(synchronize_session=False))
    session.flush()  # so that a failure is ours to handle, and not the scheduler's
    return locked


def find_ours(session: Session, rows: Sequence[Any]) -> Mapping[Any, MoveRecord]:
    """Those of these rows that we moved to their pool, by id."""
    query: Any = select(Log.dag_id, Log.task_id, Log.run_id, Log.map_index, Log.event, Log.extra)
    query = query.where(Log.event.in_((MOVED, TAKEN_BACK))).order_by(Log.id)
    latest: dict[tuple[Any, ...], dict[int, tuple[str, MoveRecord]]] = {}  # by task, then map index
    for tasks in chunks(list({(row.dag_id, row.task_id, row.run_id) for row in rows})):
        events = session.execute(query.where(tuple_(Log.dag_id, Log.task_id, Log.run_id).in_(tasks)))
        for *task, index, event, extra in events:
            instances = latest.setdefault(tuple(task), {})
            if event == MOVED:
                try:
                    move = msgspec.json.decode(extra or "", type=Move)
                except msgspec.DecodeError as problem:
                    report_once(f"DAG {task[0]!r}: the record of a move cannot be read ({problem}), and is ignored")
                    instances.pop(index, None)
                    continue
                instances[index] = (move.to_pool, MoveRecord(move.own_queue))
            elif index in instances or index == -1:  # Airflow logs each pass of a loop as -1
                for _, record in [instances[index]] if index in instances else instances.values():
                    record.got_stuck = True
    found = {}
    for row in rows:
        last = latest.get((row.dag_id, row.task_id, row.run_id), {}).get(row.map_index)
        if last and last[0] == row.pool:
            found[row.id] = last[1]
    return found
