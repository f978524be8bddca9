"""Reads DAG runs from the database, in batches small enough for a caller to stop in time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from sqlalchemy.orm import Session

from ...core.model.run import RunKey
from ...estimates.estimator import Estimator
from ..store import moves
from ..store.moves import MoveRecord
from . import queries
from .dag_cache import DagCache, chunks
from .dags import AirflowDag
from .estimated_dags import EstimatedDags
from .queries import FINISHED_STATES
from .run_view import Rules, RunRows, RunView, known_rows, view_run

RUNS_PER_BATCH = 200
ROWS_PER_BATCH = 2500  # a larger run is a batch by itself


class RunReader:
    def __init__(self, estimator: Estimator, dag_cache: DagCache, dags: EstimatedDags) -> None:
        self._estimator, self._dag_cache, self._dags = estimator, dag_cache, dags

    @staticmethod
    def batches(session: Session, ids: list[int]) -> Iterator[list[int]]:
        for part in chunks(ids, RUNS_PER_BATCH):
            sizes = queries.run_sizes(session, part) if len(part) > 1 else {}
            batch: list[int] = []
            rows = 0
            for run_id in part:
                rows += (size := sizes.get(run_id, 0))
                if batch and rows > ROWS_PER_BATCH:
                    yield batch
                    batch, rows = [], size
                batch.append(run_id)
            yield batch

    def read(self, session: Session, batch: list[int], rules: Rules) -> Iterator[tuple[RunKey, RunView | None]]:
        """None for a run whose DAG cannot be read."""
        rows, reported = queries.task_instances(session, batch), queries.reported_rows(session, batch)
        alerts: Mapping[int, float] | None = None
        first_pokes: Mapping[Any, float] | None = None
        for header in queries.runs(session, batch):
            key = (header.dag_id, header.run_id)
            own = RunRows(header, rows.get(key, []))
            unfinished = [row for row in own.tasks if row.state not in FINISHED_STATES]
            versions = {row.dag_version_id for row in unfinished or own.tasks}
            blueprint = self._dag_cache.for_run(session, key[0], versions)
            if blueprint is None:
                yield key, None
                continue
            # Few DAGs need these, so they are read on first use.
            if blueprint.has_alert:
                alerts = queries.alerts(session, batch) if alerts is None else alerts
                own.alert = alerts.get(header.id)
            if blueprint.reschedules:
                own.first_pokes = first_pokes = (
                    queries.first_pokes(session, batch) if first_pokes is None else first_pokes
                )
            own.moved = self._moved_by_us(session, unfinished, blueprint, rules.now)
            blueprint.max_active_tasks = header.max_active_tasks
            dag = self._dags.get(session, blueprint, known_rows(header, blueprint, reported.get(key)))
            yield key, view_run(own, blueprint, dag, rules)

    def _moved_by_us(
        self, session: Session, rows: list[Any], blueprint: AirflowDag, now: float
    ) -> Mapping[Any, MoveRecord]:
        """It takes a statement only if a task waits in another of its pools than its own, which is rare."""
        elsewhere = [
            row
            for row in rows
            if row.state == "scheduled"
            and (outline := blueprint.by_id.get(row.task_id))
            and row.pool != outline.task.pool
            and row.pool in self._estimator.speeds(outline)
        ]
        moved = moves.find_ours(session, elsewhere) if elsewhere else {}
        for row in elsewhere:
            if row.id in moved and moved[row.id].got_stuck:
                self._dags.stalled.note_stuck(row, now)
        return moved
