"""How long Airflow itself takes around a task, measured from history."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Mapping

from ...simulation.spans import peak
from ..sync.dags import AirflowDag
from .executions import Execution

MAX_SAMPLES = 50_000
TRIM = 0.1


class Overheads:
    def __init__(self) -> None:
        self._launches: list[float] = []
        self._handovers: list[float] = []
        self._uses: dict[str, array[float]] = defaultdict(lambda: array("d"))  # start, end, slots, start, ...

    def add(self, blueprint: AirflowDag, by_task: Mapping[str, list[Execution]]) -> None:
        for name, executions in by_task.items():
            for execution in executions:
                if execution.stints > 1 or not (execution.queued and execution.start and execution.end):
                    continue
                self._uses[execution.pool].extend((execution.start, execution.end, execution.slots))
                if len(self._launches) < MAX_SAMPLES:
                    self._launches.append(execution.start - execution.queued)
                    upstream = blueprint.by_id[name].task.upstream
                    if execution.scheduled and upstream and all(other in by_task for other in upstream):
                        unblocked = max(other.end or 0.0 for each in upstream for other in by_task[each])
                        self._handovers.append(execution.scheduled - unblocked)

    def typical(self) -> tuple[float, float]:
        """From being queued to starting, and from a task's end to its successor being scheduled."""
        return _trimmed_mean(self._launches), _trimmed_mean(self._handovers)

    def peak(self, pool: str) -> int:
        uses = self._uses[pool]
        return int(peak(zip(uses[::3], uses[1::3], uses[2::3], strict=True)))


def _trimmed_mean(values: list[float]) -> float:
    import numpy as np

    ordered = np.sort([value for value in values if value >= 0])
    cut = int(ordered.size * TRIM)
    return float(ordered[cut : ordered.size - cut].mean()) if ordered.size else 0.0
