"""What is gathered of each DAG version and run, on the way to a scenario."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ...sync.dags import AirflowDag


@dataclass(slots=True, eq=False)
class Version:
    """One shape of a DAG, and what its runs did."""

    blueprint: AirflowDag
    speeds: dict[str, dict[str, float]]  # by task: how much faster than its own each pool is that it may use
    weights: dict[str, int]  # that its weight rules give
    name: str = ""
    runs: list[PastRun] = field(default_factory=list)
    placed: dict[str, tuple[str, int]] = field(default_factory=dict)  # the pool and slots that a task really had
    defers: set[str] = field(default_factory=set)


@dataclass(slots=True, eq=False)
class PastRun:
    row: Any
    version: Version
    arrival: float
    seconds: dict[str, list[float]] = field(default_factory=dict)  # on a worker in its own pool, by task
    pauses: dict[str, float] = field(default_factory=dict)
    spans: dict[str, tuple[float, float]] = field(default_factory=dict)  # of succeeded tasks, if a sensor is involved
    weights: dict[str, int] = field(default_factory=dict)  # where no rule of Airflow's explains them
    alert: float | None = None
    waits: list[tuple[str, PastRun, str]] = field(default_factory=list)
