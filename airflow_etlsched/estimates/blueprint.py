"""A DAG as its author wrote it, before anything is estimated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..core.model.dag import DEFAULT_MAX_ACTIVE_TASKS, Task
from .hints import Hints


@dataclass(slots=True, eq=False)
class Outline:
    task: Task  # without costs
    hints: Hints = field(default_factory=Hints)
    operator: str = ""
    queue: str | None = None  # unless it is the default one
    width: int | None = None  # of a mapped task, if the DAG fixes it
    repeats: bool = False  # it is in a loop, so its executions come one after another
    speeds: dict[str, float] | None = None  # the pools that it may use, when no hint or setting names them
    only_waits: bool = False  # a sensor on another DAG: its past durations measure that DAG, and are ignored
    instant: bool = False  # Airflow finishes it without a worker


@dataclass(slots=True, eq=False)
class Blueprint:
    dag_id: str
    outlines: Sequence[Outline]  # in the order of declaration
    max_active_tasks: int = DEFAULT_MAX_ACTIVE_TASKS
