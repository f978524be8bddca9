"""DAGs as the core plans with them: with estimates, in the pools that each task can really use."""

from __future__ import annotations

from collections.abc import Callable

from sqlalchemy.orm import Session

from ...core.model.dag import Dag, Task
from ...estimates.estimator import Estimator
from ...estimates.volumes import RowCounts
from ..settings import Settings
from . import queries
from .dag_cache import DagCache
from .dags import AirflowDag
from .executor_limits import ExecutorLimits
from .queries import PoolRow
from .stalls import StalledPools

LAUNCH_SECONDS = 0.5  # from being queued until the task's own code runs


class EstimatedDags:
    def __init__(self, settings: Settings, estimator: Estimator, dag_cache: DagCache) -> None:
        self._settings, self._estimator, self._dag_cache = settings, estimator, dag_cache
        self.pools: dict[str, PoolRow] = {}
        self.stalled = StalledPools(settings.stalled_after)
        self.executor_limits = ExecutorLimits()  # only a scheduler knows its executors
        self._dags: dict[AirflowDag, Dag] = {}

    def read_pools(self, session: Session, now: float) -> bool:
        """True if that may change which pools a task can use."""
        pools = queries.pools(session, self._settings.queues)
        shapes = [{name: (pool.slots, pool.team) for name, pool in found.items()} for found in (pools, self.pools)]
        self.pools = pools
        return self.stalled.update(pools, now) or shapes[0] != shapes[1]

    def keep_only(self, wanted: Callable[[AirflowDag], bool]) -> None:
        self._dags = {blueprint: dag for blueprint, dag in self._dags.items() if wanted(blueprint)}

    def latest(self, session: Session, dag_id: str) -> tuple[AirflowDag, Dag] | None:
        blueprint = self._dag_cache.latest(session, dag_id)
        return (blueprint, self.get(session, blueprint, RowCounts())) if blueprint else None

    def get(self, session: Session, blueprint: AirflowDag, known: RowCounts) -> Dag:
        """Runs share one DAG, unless their own row counts are `known`."""

        def adjust(task: Task) -> None:
            self._fit_to_pools(task)
            executor = blueprint.executors.get(task.task_id)
            task.executor_limit = self.executor_limits.limit_for(session, blueprint.dag_id, executor)

        if known:
            return self._estimator.dag(blueprint, known, adjust)
        dag = self._dags.get(blueprint)
        if dag is None or dag.max_active_tasks != blueprint.max_active_tasks:
            dag = self._dags[blueprint] = self._estimator.dag(blueprint, None, adjust)
        return dag

    def _fit_to_pools(self, task: Task) -> None:
        """Keep the pools that the task can really use. If there is none, it stays where its DAG put it."""
        home = self.pools.get(task.pool)
        usable = {
            name: seconds
            for name, seconds in task.costs.items()
            if (pool := self.pools.get(name))
            and pool.slots >= task.slots
            and pool.team in (None, home and home.team)
            and self._settings.manages(name)
            and name not in self.stalled.pools
        }
        if not usable or not self._settings.manages(task.pool):
            usable = {task.pool: task.costs.get(task.pool, max(task.costs.values()))}
        task.costs = {name: seconds + LAUNCH_SECONDS for name, seconds in usable.items()}
