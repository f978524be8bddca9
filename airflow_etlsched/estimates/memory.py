"""What finished runs have taught, for each DAG. This is also the stored format."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import TypeVar

import msgspec
from msgspec import Struct

from . import series
from .series import Sample

Number = TypeVar("Number", int, float)

FORMAT = 1
FORGET_AFTER = 50  # runs of its DAG without the task
LAST_MOMENT = 2.5e11  # seconds since the epoch; `datetime` ends soon after
LARGEST_ERROR = 700.0  # `math.exp` overflows soon after


@dataclass(slots=True)
class Observation:
    """One task in one finished run."""

    task_id: str
    operator: str
    seconds: dict[str, list[float]] = field(default_factory=dict)  # by pool, of its executions that succeeded
    count: int | None = None  # executions: 0 if its branch was not taken, None if the run cannot tell
    rows_in: float | None = None
    selectivity: float | None = None


class TaskMemory(Struct, omit_defaults=True):
    operator: str = ""
    last_run: int = 0
    durations: dict[str, list[Sample]] = {}  # by pool
    counts: list[int] = []
    rows_in: list[float] = []
    selectivity: list[float] = []

    def __post_init__(self) -> None:
        """Stored values that are well typed, but that no estimate could be made from, fail the decoding."""
        if min((*self.counts, *self.rows_in, *self.selectivity), default=0) < 0:
            raise ValueError("a count is negative")
        for samples in self.durations.values():
            if not samples or any(
                each.seconds <= 0 or (each.rows or 0) < 0 or abs(each.error or 0) > LARGEST_ERROR for each in samples
            ):
                raise ValueError("durations are missing or out of range")

    @property
    def usual_count(self) -> float:
        """How often it runs at all, times its usual width or passes when it does."""
        widths = [float(count) for count in self.counts if count]
        # Counting one extra run in which it ran keeps a branch that has never been taken from costing nothing.
        return (len(widths) + 1) / (len(self.counts) + 1) * (series.typical(widths) if widths else 1.0)


class DagMemory(Struct):
    format: int = FORMAT
    runs: int = 0
    learned_until: float = 0.0  # end of the last run learned, in seconds since the epoch
    tasks: dict[str, TaskMemory] = {}

    def __post_init__(self) -> None:
        if not 0 <= self.learned_until < LAST_MOMENT:
            raise ValueError("learned_until is not a time")

    def learn(self, observations: Iterable[Observation]) -> None:
        self.runs += 1
        for seen in observations:
            task = self.tasks.get(seen.task_id) or self.tasks.setdefault(seen.task_id, TaskMemory())
            task.operator, task.last_run = seen.operator, self.runs
            rows_each = None if seen.rows_in is None else seen.rows_in / max(seen.count or 1, 1)
            for pool, seconds in seen.seconds.items():
                series.add(task.durations.setdefault(pool, []), fmean(seconds), rows_each)
            task.counts = _with(task.counts, seen.count)
            task.rows_in = _with(task.rows_in, seen.rows_in)
            task.selectivity = _with(task.selectivity, seen.selectivity)
        self.tasks = {name: task for name, task in self.tasks.items() if self.runs - task.last_run < FORGET_AFTER}

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    @staticmethod
    def decode(stored: bytes) -> DagMemory:
        return msgspec.json.decode(stored, type=DagMemory)


def _with(values: list[Number], value: Number | None) -> list[Number]:
    return values if value is None else values[1 - series.WINDOW :] + [value]  # noqa: RUF005


class Memory:
    """All DAGs' memories, and what an unknown task can borrow from them."""

    def __init__(self) -> None:
        self.dags: dict[str, DagMemory] = {}
        self._by_operator: dict[str, dict[str, float]] = defaultdict(dict)  # a typical duration from each DAG

    def put(self, dag_id: str, memory: DagMemory) -> None:
        self.dags[dag_id] = memory
        seconds: dict[str, list[float]] = defaultdict(list)
        for task in memory.tasks.values():
            for samples in task.durations.values():
                seconds[task.operator].append(samples[-1].seconds)
                seconds[""].append(samples[-1].seconds)
        for operator, values in seconds.items():
            self._by_operator[operator][dag_id] = median(values)

    def usual_seconds(self, operator: str = "") -> float | None:
        """Of tasks with this operator, or of all tasks."""
        values = self._by_operator.get(operator)
        return median(values.values()) if values else None
