"""What can be read off one DAG: upward ranks, subflows and strata, and Airflow's own weights."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from .dag import AIRFLOW_WEIGHT_RULES, Dag, Task
from .run import Job


def upward_ranks(dag: Dag) -> dict[Task, float]:
    """HEFT's rank (Topcuoglu et al., 2002): mean cost over pools, plus the dearest way on to an exit task."""
    ranks: dict[Task, float] = {}
    for task in reversed(dag.ordered):
        onward = 0.0
        for child in task.children:
            onward = max(onward, ranks[child] + (task.transfer_cost and edge_cost(task, child)))
        ranks[task] = (fmean(task.costs.values()) if len(task.costs) > 1 else task.shortest) * task.rounds + onward
    return ranks


def edge_cost(parent: Task, child: Task) -> float:
    """Nothing moves between two tasks that are pinned to one pool."""
    pinned_together = len(parent.costs) == 1 and parent.costs.keys() == child.costs.keys()
    return 0.0 if pinned_together else parent.transfer_cost


def critical_path(dag: Dag, ranks: dict[Task, float]) -> list[Task]:
    path: list[Task] = []
    onward = {task: ranks[task] for task in dag.tasks if not task.parents}
    while onward:
        step = min(onward, key=lambda task: (-onward[task], task.task_id))
        path.append(step)
        onward = {child: edge_cost(step, child) + ranks[child] for child in step.children}
    return path


@dataclass(frozen=True, eq=False)
class Subflow:
    """Tasks that could stream into each other. Subflows of one stratum do not depend on each other."""

    stratum: int
    tasks: list[Task]

    @cached_property
    def blocking(self) -> bool:
        return any(task.blocking for task in self.tasks)


def strata(dag: Dag) -> dict[Task, int]:
    """The graph is cut in front of each blocking task. A task's stratum is the most cuts on any path to it."""
    stratum = dict.fromkeys(dag.ordered, 0)
    for task in dag.ordered:
        for parent in task.parents:
            stratum[task] = max(stratum[task], stratum[parent] + task.blocking)
    return stratum


def subflows(dag: Dag) -> list[Subflow]:
    """The connected parts of each stratum.

    So an edge that bypasses a blocking task is cut too, which keeps the graph of subflows free of cycles.
    """
    stratum = strata(dag)
    first_of: dict[Task, Task] = {}
    for first in sorted(dag.tasks, key=lambda task: (stratum[task], task.task_id)):
        frontier = [first]
        while frontier:
            task = frontier.pop()
            if task not in first_of and stratum[task] == stratum[first]:
                first_of[task] = first
                frontier += task.parents + task.children
    members: dict[Task, list[Task]] = defaultdict(list)
    for task in dag.ordered:
        members[first_of[task]].append(task)
    return [Subflow(stratum[first], members[first]) for first in dict.fromkeys(first_of.values())]


def stock_weights(dag: Dag, rule: str) -> dict[Task, int]:
    """Airflow's effective `priority_weight` under its `downstream`, `upstream` or `absolute` rule."""
    if rule == "absolute" or len(dag.tasks) == 1:
        return {task: task.weight for task in dag.tasks}
    # Sets of tasks are bit masks: a DAG of 5,000 tasks has millions of relatives.
    with_weight: dict[int, int] = defaultdict(int)
    for task in dag.tasks:
        with_weight[task.weight] |= 1 << task.index
    family: dict[Task, int] = {}
    for task in reversed(dag.ordered) if rule == "downstream" else dag.ordered:
        family[task] = 1 << task.index
        for relative in task.children if rule == "downstream" else task.parents:
            family[task] |= family[relative]
    return {
        task: sum(weight * (members & mask).bit_count() for weight, mask in with_weight.items())
        for task, members in family.items()
    }


def airflow_weights(dag: Dag) -> dict[Task, int]:
    """Each task's effective weight under its own rule. What a strategy of another kind gives cannot be known here."""
    if dag.weights is None:
        rules = {task.weight_rule for task in dag.tasks}.intersection(AIRFLOW_WEIGHT_RULES)
        by_rule = {rule: stock_weights(dag, rule) for rule in rules}
        dag.weights = {t: by_rule[t.weight_rule][t] if t.weight_rule in rules else t.weight for t in dag.tasks}
    return dag.weights


def job_weight(job: Job) -> int:
    """What stock Airflow sorts it by."""
    return airflow_weights(job.run.dag)[job.task] if job.weight is None else job.weight
