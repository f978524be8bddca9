"""How many tasks one scheduler's executors can take, together and each by itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from airflow.models.dag import DagModel
from sqlalchemy.orm import Session

from ...core.model.dag import Limit
from .. import compat


class ExecutorLimits:
    def __init__(self, executors: Sequence[Any] = ()) -> None:
        self._executors = executors
        # Airflow also holds all executors together to [core] parallelism.
        self.parallelism: float = min(sum(executor.parallelism for executor in executors), compat.parallelism())
        self.free_workers: float = self.parallelism - sum(executor.slots_occupied for executor in executors)
        self._limits: dict[Any, Limit] = {
            executor: (("executor", str(number), "", ""), executor.parallelism)  # no task's own key has 4 parts
            for number, executor in enumerate(executors)
            if executor.parallelism < self.parallelism
        }

    @classmethod
    def seen_from_outside(cls, schedulers: int, busy: int) -> ExecutorLimits:
        """For a process that is no scheduler, and so has no executors to ask."""
        limits = cls()
        limits.parallelism = compat.parallelism() * max(schedulers, 1)
        limits.free_workers = limits.parallelism - busy
        return limits

    def limit_for(self, session: Session, dag_id: str, wanted: str | None) -> Limit | None:
        """As Airflow chooses: the team's own executors first, and the first of them if the task names none."""
        if not self._limits:
            return None
        for team in (DagModel.get_team_name(dag_id, session=session), None):
            for executor in self._executors:
                name = executor.name
                known_as = (None, name.alias, name.module_path, name.module_path.rpartition(".")[2])
                if name.team_name == team and wanted in known_as:
                    return self._limits.get(executor)
        return None

    def occupied(self) -> dict[tuple[str, ...], int]:
        """Asked of the executors: the database also counts other schedulers' tasks, which these limits do not."""
        return {key: executor.slots_occupied for executor, (key, _) in self._limits.items()}
