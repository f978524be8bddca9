"""A run of a DAG, and its jobs: what Airflow calls task instances.

Whoever builds a run fills in its facts. Once it has arrived in a `State`, only that state's events change them.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final

from .dag import Dag, Task

PENDING: Final = 0
READY: Final = 1
PARKED: Final = 2  # deferred: it has no worker, but counts against its task's limits
RUNNING: Final = 3
DONE: Final = 4

RunKey = tuple[str, str]  # dag_id, run_id
JobKey = tuple[RunKey, str]


class Job:
    __slots__ = (
        "choices",
        "count",
        "delay",
        "ended",
        "estimate",
        "first_started",
        "key",
        "name",
        "pool",
        "run",
        "shortest",
        "since",
        "slots",
        "status",
        "task",
        "took",
        "weight",
    )

    pool: str  # set with `estimate` when it starts
    estimate: float
    took: float  # seconds on a worker, and 0 if it was skipped; set with `ended` when it is done
    ended: float

    def __init__(self, run: Run, task: Task, instance: int | str | None = None) -> None:
        """Without an `instance` number, the job stands for all the executions expected of its task. So it does with
        text, which only tells it apart from the task's other jobs."""
        self.run = run
        self.task = task
        self.name, self.count = task.task_id, task.instances
        if isinstance(instance, int):
            self.name, self.count = f"{task.task_id}[{instance:06}]", 1.0
        elif instance:
            self.name += f" ({instance})"
        self.key: JobKey = (run.key, self.name)
        self.choices = task.choices
        self.shortest = task.shortest
        self.slots = task.slots
        self.status: int = PENDING
        self.since = run.arrival  # when it became ready, or started
        self.weight: int | None = None  # its row's priority_weight, if that may differ from what its rule gives
        self.delay = 0.0  # seconds spent neither on a worker nor waiting for one: deferred, say, or before a retry
        self.first_started: float | None = None  # a sensor's timeout counts from then

    @property
    def seconds(self) -> float:
        """How long it adds to a path through it."""
        return self.shortest * (1.0 if self.count == 1.0 else min(self.task.rounds, self.count))

    def seconds_left(self, now: float) -> float:
        """A job past its estimate is not about to end: the longer it has run, the longer it is likely to go on."""
        age = now - self.since
        return self.estimate - age if age <= self.estimate else age / 2

    def __str__(self) -> str:
        return f"{self.run.dag.dag_id}/{self.run.run_id}/{self.name}"


@dataclass(slots=True, eq=False)
class Need:
    """A task waits for tasks of another run, which may not exist yet."""

    task: Task
    run_key: RunKey
    dag: Dag
    targets: Sequence[Task]
    met: bool = False
    sure: bool = True  # if not, the run is our best guess
    creates: bool = False  # the task triggers that run, so nothing there can happen until it has started


@dataclass(slots=True, eq=False, repr=False)
class Run:
    dag: Dag
    run_id: str
    arrival: float  # when stock Airflow could first have started it, max_active_runs aside
    backfill: bool = False
    position: int = 0  # breaks ties in stock Airflow's order

    key: RunKey = field(init=False)
    series: str = field(init=False)  # the Airflow DAG: a scenario may hold several versions of one
    date: float = field(init=False)  # logical date
    started: float = field(init=False)
    jobs: list[Job] = field(default_factory=list)  # finished ones too
    needs: Sequence[Need] = ()
    deadlines: Mapping[Task, float] = field(default_factory=dict)
    scheduled: bool = False  # its DAG's timetable made it
    speculative: bool = False  # it does not exist yet, and stands for a run that an asset will trigger
    boosted: bool = False  # someone has asked for it, and all that it needs, to go first
    max_active_runs: int | None = None
    timeout: float | None = None  # Airflow fails it this long after it has started
    alert: float | None = None  # Airflow sends a deadline alert if it has not ended by then

    # The state works these out.
    ready: int = 0
    running: int = 0
    idle_since: float = 0.0  # since when it has had work ready and none running
    last_end: float = 0.0  # of any of its jobs, or else its own start

    def __post_init__(self) -> None:
        self.key, self.series = (self.dag.dag_id, self.run_id), self.dag.dag_id
        self.date = self.started = self.arrival

    @property
    def time_limit(self) -> float:
        """When it times out or sets off an alert, whichever comes first."""
        return min(self.started + (self.timeout or math.inf), math.inf if self.alert is None else self.alert)

    def is_short_of_time(self, now: float) -> bool:
        return now >= (self.started + self.time_limit) / 2

    def unmet_needs(self, task: Task) -> list[Need]:
        return [need for need in self.needs if need.task is task and not need.met]
