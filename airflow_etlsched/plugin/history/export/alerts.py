"""When a finished run's DeadlineAlert fired, or would have."""

from __future__ import annotations

import math
from collections import defaultdict

from airflow.models.dagrun import DagRun
from airflow.models.deadline import Deadline
from airflow.models.deadline_alert import DeadlineAlert
from airflow.models.serialized_dag import SerializedDagModel
from sqlalchemy import select
from sqlalchemy.orm import Session


def alert_times(session: Session, run_ids: list[int]) -> dict[int, float]:
    """Airflow deletes a deadline once it is met, so those are worked out again: the kinds that count from a run's
    queueing or logical date."""
    found: dict[int, float] = defaultdict(lambda: math.inf)
    kept = select(Deadline.dagrun_id, Deadline.deadline_time).where(Deadline.dagrun_id.in_(run_ids))
    for run_id, moment in session.execute(kept):
        found[run_id or 0] = min(found[run_id or 0], moment.timestamp())
    declared = (
        select(DagRun.id, DagRun.queued_at, DagRun.logical_date, DeadlineAlert.reference, DeadlineAlert.interval)
        .join(SerializedDagModel, SerializedDagModel.dag_version_id == DagRun.created_dag_version_id)
        .join(DeadlineAlert, DeadlineAlert.serialized_dag_id == SerializedDagModel.id)
        .where(DagRun.id.in_(run_ids))
    )
    for run_id, queued, date, reference, interval in session.execute(declared):
        origins = {"DagRunQueuedAtDeadline": queued, "DagRunLogicalDateDeadline": date}
        seconds = interval.get("__data__") if isinstance(interval, dict) else interval
        if (origin := origins.get(reference.get("reference_type", ""))) and isinstance(seconds, int | float):
            found[run_id] = min(found[run_id], origin.timestamp() + seconds)
    return dict(found)
