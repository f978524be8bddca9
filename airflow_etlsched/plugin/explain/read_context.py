"""What the executor knows, or would know, about Airflow's DAGs: for commands and pages, which only read."""

from __future__ import annotations

from collections.abc import Iterator

from airflow.models.dag import DagModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from ...core.errors import InputError
from ..history.learner import Learner
from ..settings import read_settings
from ..sync import queries
from ..sync.dag_cache import DagCache
from ..sync.dags import AirflowDag


class ReadContext:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.settings = read_settings()
        self.dag_cache = DagCache()
        self.estimator = self.settings.estimator()
        self.learner = Learner(self.estimator, self.dag_cache)

    def blueprints(self, dag_id: str | None, learn: bool = True) -> Iterator[AirflowDag]:
        """The latest version of one DAG, or of all, once its history has been learned."""
        known = list(self.session.scalars(select(DagModel.dag_id).where(~DagModel.is_stale).order_by(DagModel.dag_id)))
        if dag_id is not None and self.dag_cache.latest(self.session, dag_id) is None:
            raise InputError(f"Airflow has no DAG {dag_id!r}")
        wanted = known if dag_id is None else [dag_id]
        if learn:
            self.learner.catch_up(self.session, wanted)
        return (blueprint for name in wanted if (blueprint := self.dag_cache.latest(self.session, name)))

    def pool_sizes(self) -> dict[str, float]:
        return {name: pool.slots for name, pool in queries.pools(self.session).items()}
