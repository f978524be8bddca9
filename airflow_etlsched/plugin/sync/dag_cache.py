"""DAG versions from the database, each read once."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from airflow.models.dag_version import DagVersion
from airflow.models.serialized_dag import SerializedDagModel
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from .dags import AirflowDag, read_dag, report_once
from .hint_rules import HintRule, rules_for_dag
from .hints_file import current_rules

KEEP_UNUSED = 3600.0  # seconds
HINTS_CHECK_SECONDS = 1.0  # between looks at the hints file
CHUNK = 500  # values in one IN list

log = logging.getLogger(__name__)


def chunks(values: list[Any], size: int = CHUNK) -> Iterator[list[Any]]:
    return (values[first : first + size] for first in range(0, len(values), size))


@dataclass(slots=True)
class _Entry:
    dag: AirflowDag | None
    dag_hash: str | None
    used: float


class DagCache:
    def __init__(self) -> None:
        self._versions: dict[Any, _Entry] = {}
        self._latest: dict[str, Any] = {}
        self._rules: tuple[HintRule, ...] = ()
        self._rules_checked = -math.inf

    def follow_hints_file(self) -> tuple[HintRule, ...]:
        """Forget the versions whose rules have changed. Returns the same object for as long as no rule does."""
        if (now := time.monotonic()) >= self._rules_checked + HINTS_CHECK_SECONDS:
            self._rules_checked = now
            if (rules := current_rules()) != self._rules:
                self._versions = {
                    version_id: entry
                    for version_id, entry in self._versions.items()
                    if (dag := entry.dag) is None
                    or rules_for_dag(rules, dag.dag_id, dag.tags) == rules_for_dag(self._rules, dag.dag_id, dag.tags)
                }
                self._rules = rules
        return self._rules

    def version(self, session: Session, version_id: Any) -> AirflowDag | None:
        """None if the version is gone or cannot be read."""
        self.follow_hints_file()
        entry = self._versions.get(version_id)
        if entry is None:
            entry = self._versions[version_id] = self._read(session, version_id)
        entry.used = time.monotonic()
        return entry.dag

    def latest(self, session: Session, dag_id: str) -> AirflowDag | None:
        if dag_id not in self._latest:
            newest_first = select(DagVersion.id).order_by(DagVersion.version_number.desc())
            self._latest[dag_id] = session.scalar(newest_first.where(DagVersion.dag_id == dag_id).limit(1))
        return self.version(session, self._latest[dag_id]) if self._latest[dag_id] else None

    def for_run(self, session: Session, dag_id: str, version_ids: Iterable[Any]) -> AirflowDag | None:
        """The newest of the versions that a run's rows name, or else the DAG's latest."""
        newest = max(filter(None, version_ids), default=None)  # version ids grow with time
        return self.version(session, newest) if newest else self.latest(session, dag_id)

    def forget_stale(self, session: Session) -> None:
        """Forget versions that are unused or have changed: Airflow rewrites a version until a task has used it."""
        self._latest = {}
        oldest = time.monotonic() - KEEP_UNUSED
        hashes: dict[Any, str] = {}
        for ids in chunks(list(self._versions)):
            query = select(SerializedDagModel.dag_version_id, SerializedDagModel.dag_hash)
            hashes.update(session.execute(query.where(SerializedDagModel.dag_version_id.in_(ids))).all())
        self._versions = {
            version_id: entry
            for version_id, entry in self._versions.items()
            if entry.used > oldest and entry.dag_hash == hashes.get(version_id)
        }

    def _read(self, session: Session, version_id: Any) -> _Entry:
        model = session.scalar(select(SerializedDagModel).where(SerializedDagModel.dag_version_id == version_id))
        if model is None:
            return _Entry(None, None, 0.0)
        entry = _Entry(None, model.dag_hash, 0.0)
        try:
            model.load_op_links = False
            entry.dag = read_dag(model.dag, self._rules)
            for problem in entry.dag.problems:
                report_once(problem)
        except SQLAlchemyError:
            raise
        except Exception:
            log.exception("etlsched: cannot read DAG %r, so it keeps stock ordering", model.dag_id)
        session.expunge(model)
        return entry
