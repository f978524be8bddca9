"""One run as steps for the list scheduler."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...model.analysis import job_weight
from ...model.dag import Task
from ...model.limits import instance_limits
from ...model.run import DONE, Job, Need, Run, RunKey
from .list_schedule import Capacity, Line, TwinStep

MOST_INSTANCES = 256  # of a task that has yet to be expanded; a wider one gets fewer and longer steps
NO_LIMITS: Sequence[Capacity] = ()


class Cluster:
    """The capacities that runs share, made on first use."""

    def __init__(self) -> None:
        self.pools: dict[str, Capacity] = {}
        self.lines: dict[tuple[str, int], Line] = {}
        self.limits: dict[tuple[str, ...], Capacity] = {}

    def line(self, pool: str, slots: int) -> Line:
        line = self.lines.get((pool, slots))
        if line is None:
            line = self.lines[pool, slots] = Line(self.pools.setdefault(pool, Capacity(0)), slots)
        return line

    def limit(self, key: tuple[str, ...], size: int) -> Capacity:
        limit = self.limits.setdefault(key, Capacity(size))
        limit.size = size
        return limit


class Node(TwinStep):
    """A step, with what stays the same from one play to the next."""

    __slots__ = (
        "children",
        "estimate",
        "head",
        "home",
        "known_until",
        "name",
        "open_parents",
        "order",
        "own_limits",
        "parents",
        "pinned",
        "settled",
        "share",
        "stock_done",
        "stock_start",
    )

    order: tuple[RunKey, int]  # breaks ties: going backwards, the later of two equal jobs comes first

    def __init__(self, name: object, parents: Sequence[Node], job: Job | None = None, estimate: float = 0.0) -> None:
        self.name, self.job, self.estimate = name, job, estimate
        self.parents, self.open_parents = parents, len(parents)
        self.children: list[Node] = []
        head = 0.0
        for parent in parents:
            parent.children.append(self)
            if parent.head > head:
                head = parent.head
        self.head: float = head + estimate  # the longest path from its run's start to its own end
        self.share = 1.0  # how many executions of its job it stands for
        self.home: Line | None = None  # where stock Airflow runs it
        self.own_limits = NO_LIMITS
        self.entry = ()
        self.stock_start = self.stock_done = math.inf
        self.settled = False  # no new fact can change its times under stock Airflow any more
        self.pinned = False  # that goes for its start
        self.known_until = math.inf  # how many of its seconds are facts


class RunGraph:
    def __init__(self, run: Run, jobs: list[Job], cluster: Cluster) -> None:
        self.run, self.jobs, self.needs = run, list(jobs), run.needs
        self.begin = Node("begin", ())
        self.nodes = nodes = [self.begin]  # each after its parents
        self.last: dict[Task, Node] = {}  # done when the task is
        self.gates: dict[Need, Node] = {}  # done when the need is met
        self.sensors: list[Node] = []
        self.polled: dict[Node, Node] = {}  # by sensor: what it keeps its slot for
        self.limits = [Capacity(run.dag.max_active_tasks)]
        self.teardowns = [task for task in run.dag.tasks if task.teardown_of]
        self._order = (run.date, run.position, run.key)
        self._run_limits: dict[tuple[str, ...], Capacity] = {}
        self.begin.entry = (run.arrival, self._order, self.begin)
        if run.max_active_runs and not run.backfill:
            self.begin.own_limits = (cluster.limit((run.series,), run.max_active_runs),)

        jobs_of: dict[Task, list[Job]] = {task: [] for task in run.dag.tasks}
        for job in self.jobs:
            jobs_of[job.task].append(job)
        for task in run.dag.ordered:
            self.last[task] = self._add_task(task, jobs_of[task], cluster)
        self.end = Node("end", [node for task, node in self.last.items() if not task.children] or [self.begin])
        nodes.append(self.end)
        for number, node in enumerate(nodes):
            node.order = (run.key, -number)
        self.open = nodes  # those that are not settled

    @property
    def stock_end(self) -> float:
        return self.end.stock_done

    def targets_of(self, need: Need) -> Sequence[Node]:
        return self.gates[need].parents if need in self.gates else ()

    def _add_task(self, task: Task, jobs: list[Job], cluster: Cluster) -> Node:
        parents = [self.last[parent] for parent in task.parents] or [self.begin]
        polled = None
        if self.needs and (gate := self._add_gates(task)):
            if task.polls:
                polled = gate
            else:
                parents.append(gate)
        if len(parents) > 1 and (len(jobs) > 1 or task.instances > 1):
            parents = [self._join(("before", task.task_id), parents)]
        own = [node for job in jobs for node in self._nodes_of(job, parents, cluster)]
        self.nodes += own
        if task.is_sensor:
            self.sensors += own
        if polled:
            self.polled |= dict.fromkeys(own, polled)
            own = [*own, polled]
        return own[0] if len(own) == 1 else self._join(("after", task.task_id), own or parents)

    def _add_gates(self, task: Task) -> Node | None:
        """A gate's parents are in another run, and are set for each play."""
        gates = {need: Node(("need", task.task_id, need.run_key), ()) for need in self.needs if need.task is task}
        self.gates |= gates
        self.nodes += gates.values()
        return self._join(("needs", task.task_id), list(gates.values())) if gates else None

    def _join(self, name: object, parents: Sequence[Node]) -> Node:
        self.nodes.append(node := Node(name, parents))
        return node

    def _nodes_of(self, job: Job, parents: Sequence[Node], cluster: Cluster) -> list[Node]:
        task = job.task
        pool, seconds = job.choices[0]
        if len(job.choices) > 1:
            pool, seconds = next((choice for choice in job.choices if choice[0] == task.pool), job.choices[0])
        if job.count == 1.0 or job.status == DONE:
            nodes = [Node(job.name, parents, job, seconds)]
        else:
            width = min(max(round(job.count / (min(task.rounds, job.count) or 1.0)), 1), MOST_INSTANCES)
            nodes = [Node((job.name, n), parents, job, seconds * job.count / width) for n in range(width)]
            for node in nodes:
                node.share = job.count / width
        # A task that will probably be skipped must not be made to wait for a slot: that would excuse a delay.
        if task.needs_worker and job.count >= 0.5:
            line, limits, weight = cluster.line(pool, job.slots), self._limits_of(job, cluster), job_weight(job)
            for number, node in enumerate(nodes):
                node.home, node.own_limits = line, limits
                node.entry = (-weight, self._order, task.index, job.name, number, node)
        return nodes

    def _limits_of(self, job: Job, cluster: Cluster) -> Sequence[Capacity]:
        limits = self.limits[:1] if len(self.jobs) > self.limits[0].size or job.task.instances > 1 else []
        if job.task.restricted:
            for key, size in instance_limits(job):
                if key != (job.run.key[0], job.task.task_id, job.run.run_id):
                    limits.append(cluster.limit(key, size))
                    continue
                if key not in self._run_limits:
                    self._run_limits[key] = Capacity(size)
                    self.limits.append(self._run_limits[key])
                limits.append(self._run_limits[key])
        return limits

    def take_over(self, old: RunGraph) -> None:
        """Keep what was settled of an earlier reading of the same run."""
        known = {node.name: node for node in old.nodes if node.pinned}
        for node in self.nodes:
            if former := known.get(node.name):
                node.pinned, node.stock_start, node.stock_done = True, former.stock_start, former.stock_done
                if former.settled and not node.open_parents:
                    self.settle(node)
        self.open = [node for node in self.nodes if not node.settled]

    @staticmethod
    def settle(node: Node) -> None:
        node.settled = node.pinned = True
        for child in node.children:
            child.open_parents -= 1

    def release(self) -> None:
        """Break the reference cycles, so that no garbage collection is needed."""
        for node in self.nodes:
            node.children, node.next, node.entry, node.pollers = [], (), (), None
