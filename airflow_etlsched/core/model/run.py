"""A run of a DAG, and its jobs: what Airflow calls task instances."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Final

from .dag import Dag, Task

if TYPE_CHECKING:
    from ..queue.ordering import Claim, Lane

PENDING: Final = 0
READY: Final = 1
PARKED: Final = 2  # deferred: it has no worker, but counts against its task's limits
RUNNING: Final = 3
DONE: Final = 4

RunKey = tuple[str, str]  # dag_id, run_id


class Job:
    __slots__ = (
        "choices",
        "claims",
        "count",
        "estimate",
        "name",
        "pool",
        "run",
        "shortest",
        "since",
        "slots",
        "status",
        "task",
        "ticket",
    )

    pool: str  # set with `estimate` when it starts
    estimate: float
    ticket: int  # its place among its pool's starts

    def __init__(self, run: Run, task: Task, instance: int | None = None) -> None:
        """Without an `instance` number, the job stands for all the executions expected of its task."""
        self.run = run
        self.task = task
        self.name = task.task_id if instance is None else f"{task.task_id}[{instance:06}]"
        self.count = task.instances if instance is None else 1.0
        self.choices = task.choices
        self.shortest = task.shortest
        self.slots = task.slots
        self.status: int = PENDING
        self.since = run.arrival  # when it became ready, or started
        self.claims: list[tuple[Lane, Claim]] = []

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


class Run:
    __slots__ = (
        "arrival",
        "backfill",
        "boosted",
        "dag",
        "deadlines",
        "idle_since",
        "jobs",
        "key",
        "lanes",
        "needs",
        "position",
        "ready",
        "run_id",
        "running",
        "started",
        "timeout",
    )

    def __init__(self, dag: Dag, run_id: str, arrival: float, backfill: bool = False, position: int = 0) -> None:
        self.dag = dag
        self.run_id = run_id
        self.key: RunKey = (dag.dag_id, run_id)
        self.arrival = arrival
        self.backfill = backfill
        self.boosted = False  # someone has asked for it, and all that it needs, to go first
        self.position = position  # breaks ties under the stock rules
        self.jobs: list[Job] = []
        self.needs: Sequence[Need] = ()
        self.deadlines: Mapping[Task, float] = {}
        self.started = arrival
        self.timeout: float | None = None  # Airflow fails it this long after it has started
        self.ready = 0
        self.running = 0
        self.idle_since = arrival  # since when it has had work ready and none running
        self.lanes: list[Lane] = []

    @property
    def times_out(self) -> float:
        return self.started + (self.timeout or math.inf)

    def is_short_of_time(self, now: float) -> bool:
        return now - self.started >= (self.timeout or math.inf) / 2
