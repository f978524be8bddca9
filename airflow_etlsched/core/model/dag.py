"""A DAG as the scheduler sees it: tasks with estimated costs, shared by all its runs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from operator import itemgetter
from typing import Protocol, TypeVar

from ..errors import InputError

DEFAULT_PRIORITY = 1
DEFAULT_MAX_ACTIVE_TASKS = 16
AIRFLOW_WEIGHT_RULES = ("downstream", "upstream", "absolute")  # the first is the default
WEIGHT_RULES = (*AIRFLOW_WEIGHT_RULES, "upward_rank", "custom")  # with our own strategy, and any other

Choices = tuple[tuple[str, float], ...]  # (pool, seconds), fastest first
Limit = tuple[tuple[str, ...], int]  # what running tasks are counted under, and the most that may run


@dataclass(slots=True, eq=False)
class Task:
    task_id: str
    pool: str  # where stock Airflow would run it
    costs: dict[str, float]  # estimated seconds in each pool that it may use
    upstream: Sequence[str] = ()
    slots: int = 1
    weight: int = DEFAULT_PRIORITY
    blocking: bool = False
    transfer_cost: float = 0.0
    max_active_per_dag: int | None = None
    max_active_per_run: int | None = None
    polls: bool = False  # it holds its slot while it waits for other work
    instances: float = 1.0  # expected executions in a run: mapped width x loop passes x chance of its branch
    rounds: float = 1.0  # how many of those are expected to run one after another
    spread: float = 0.0  # standard deviation of ln(actual / estimated duration)
    rows_in: float = 0.0
    rows_out: float = 0.0
    timeout: float = math.inf  # Airflow's execution_timeout
    executor_limit: Limit | None = None
    weight_rule: str = "downstream"
    needs_worker: bool = True  # Airflow finishes an EmptyOperator itself
    is_sensor: bool = False  # it waits for something outside its run, in any mode
    sensor_timeout: float | None = math.inf  # None if it cannot be seen
    teardown_of: Sequence[str] = ()  # the setup tasks whose resources it frees

    # Filled in by Dag.
    index: int = field(init=False)  # position as declared
    parents: list[Task] = field(init=False, repr=False)
    children: list[Task] = field(init=False, repr=False)
    restricted: bool = field(init=False)  # more than its run and pool can hold it back
    choices: Choices = field(init=False)
    shortest: float = field(init=False)
    tail: float = field(init=False)  # longest path after this task, each step in its fastest pool
    priority: int = field(init=False)  # `weight`, or what it inherits from downstream


def fastest_first(costs: dict[str, float], home: str) -> Choices:
    """Equal pools keep a task at home, and otherwise go by name."""
    if len(costs) == 1:
        return tuple(costs.items())
    by_preference = sorted(costs.items(), key=lambda choice: (choice[0] != home, choice[0]))
    return tuple(sorted(by_preference, key=itemgetter(1)))


class HasUpstream(Protocol):
    @property
    def task_id(self) -> str: ...
    @property
    def upstream(self) -> Sequence[str]: ...


N = TypeVar("N", bound=HasUpstream)


def dependency_order(nodes: Sequence[N]) -> Sequence[N]:
    """`nodes`, each after all of its upstream."""
    seen: set[str] = set()
    for node in nodes:
        if not seen.issuperset(node.upstream) or node.task_id in seen:
            return _sort(nodes)
        seen.add(node.task_id)
    return nodes


def _sort(nodes: Sequence[N]) -> list[N]:
    by_id: dict[str, N] = {}
    for node in nodes:
        if node.task_id in by_id:
            raise InputError(f"task {node.task_id!r} is defined twice")
        by_id[node.task_id] = node
    for node in nodes:
        for name in node.upstream:
            if name not in by_id:
                raise InputError(f"task {node.task_id!r}: unknown upstream {name!r}")
    try:
        return [by_id[name] for name in TopologicalSorter({n.task_id: n.upstream for n in nodes}).static_order()]
    except CycleError as error:
        raise InputError(f"cycle: {describe_cycle(error.args[1])}") from None


def describe_cycle(names: Sequence[str]) -> str:
    shown = names if len(names) <= 8 else [*names[:4], "...", *names[-2:]]
    return " -> ".join(shown)


class Dag:
    """Links its tasks and ranks them, once for all runs."""

    __slots__ = (
        "by_id",
        "critical_seconds",
        "dag_id",
        "keeps_order",
        "max_active_tasks",
        "ordered",
        "tasks",
        "weights",
    )

    def __init__(self, dag_id: str, tasks: Sequence[Task], max_active_tasks: int = DEFAULT_MAX_ACTIVE_TASKS) -> None:
        self.dag_id = dag_id
        self.max_active_tasks = max_active_tasks
        self.tasks = tasks
        self.ordered = dependency_order(tasks)
        by_id: dict[str, Task] = {}
        self.by_id = by_id
        self.keeps_order = False  # it chose a weight rule, so its tasks go in the order of their weights
        self.weights: dict[Task, int] | None = None  # see analysis.airflow_weights
        for index, task in enumerate(tasks):
            by_id[task.task_id] = task
            task.index = index
            task.children = []
            self.keeps_order |= task.weight_rule != "downstream"
            limits = (task.max_active_per_dag, task.max_active_per_run, task.executor_limit)
            task.is_sensor |= task.polls
            task.restricted = task.is_sensor or limits != (None, None, None)
            task.choices = fastest_first(task.costs, task.pool)
            task.shortest = task.choices[0][1]
        for task in reversed(self.ordered):
            task.tail, task.priority = 0.0, task.weight
            if task.children:
                task.tail = max([child.tail + child.shortest * child.rounds for child in task.children])
                if task.weight_rule == "downstream":
                    task.priority = inherit(task.weight, max([child.priority for child in task.children]))
            task.parents = [by_id[name] for name in dict.fromkeys(task.upstream)] if task.upstream else []
            for parent in task.parents:
                parent.children.append(task)
        self.critical_seconds = max([t.tail + t.shortest * t.rounds for t in tasks if not t.parents], default=0.0)


def inherit(own: int, downstream: int) -> int:
    """A raised weight passes to the tasks that lead to it. A lowered one, and Airflow's default, do not."""
    return max(own, downstream) if downstream > DEFAULT_PRIORITY else own
