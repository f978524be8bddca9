"""An extra poke for a rescheduled sensor, which leaves its other pokes and its timeout where they were.

A sensor fails at the first poke that finds nothing after its `timeout`, which Airflow does not serialize. An extra poke
must not be that one, nor move the later ones, or a sensor could fail that would have succeeded at its regular poke.
The timeout counts from the earliest `start_date` in `task_reschedule`. So that is put off by one interval for the extra
poke, and put back after it. A scheduler that dies in between leaves the timeout one interval longer.
"""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from airflow.models.taskinstance import TaskInstance as TI
from airflow.models.taskreschedule import TaskReschedule as Reschedule
from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from .inputs import IN_PROGRESS


@dataclass(frozen=True, slots=True)
class ExtraPoke:
    after: int  # the id of the last reschedule before it
    regular: datetime  # when the next poke would have been
    start_dates: dict[int, datetime]  # as they were


def poke_early(session: Session, sensor: TI) -> ExtraPoke | None:
    """The sensor's row must be locked."""
    now, last = datetime.now(UTC), _last_reschedule(session, sensor.id)
    if last is None or last.reschedule_date <= now or sensor.queued_dttm is None:
        return None
    own = Reschedule.ti_id == sensor.id
    first = session.scalars(select(func.min(Reschedule.start_date)).where(own)).one()
    put_off = first + (last.reschedule_date - sensor.queued_dttm)
    rows = session.scalars(select(Reschedule).where(own, Reschedule.start_date < put_off)).all()
    poke = ExtraPoke(last.id, last.reschedule_date, {row.id: row.start_date for row in rows})
    for row in rows:
        row.start_date = put_off
    last.reschedule_date = now
    return poke


def restore(session: Session, sensor: TI, poke: ExtraPoke) -> bool:
    """False while the extra poke is still to come. The sensor's row must be locked."""
    last = _last_reschedule(session, sensor.id)
    if last is None:
        return True
    if sensor.state in (*IN_PROGRESS, "up_for_reschedule"):
        if last.id == poke.after:
            return False
        # A further poke is already on its way. It may be another scheduler's extra one, which needs the later start.
        if sensor.state != "up_for_reschedule" or last.reschedule_date <= datetime.now(UTC):
            return True
        if sensor.queued_dttm and sensor.queued_dttm < poke.regular:
            last.reschedule_date = poke.regular
    for row_id, start_date in poke.start_dates.items():
        session.execute(update(Reschedule).where(Reschedule.id == row_id).values(start_date=start_date))
    return True


def _last_reschedule(session: Session, row_id: Any) -> Reschedule | None:
    return session.scalar(select(Reschedule).where(Reschedule.ti_id == row_id).order_by(Reschedule.id.desc()).limit(1))
