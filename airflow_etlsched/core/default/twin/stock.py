"""Stock Airflow's schedule for the runs that we have seen, with true durations where they are known by now.

Each play starts from the last moment that no new fact can change, and ends when all active runs have. Runs that have
yet to arrive are missing from it, and they could only make stock Airflow later.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from ...model.run import DONE, RUNNING, Job, Run, RunKey
from ...state import State
from .list_schedule import ListSchedule
from .run_graph import NO_LIMITS, Cluster, Node, RunGraph

LATE_NEWS = 300.0  # seconds: a run may be seen this long after it has arrived
LONGEST_REPLAY = 86400.0  # estimates older than this are taken as facts
POKE = 1.0  # seconds


class StockTwin:
    def __init__(self) -> None:
        self.cluster = Cluster()
        self.graphs: dict[RunKey, RunGraph] = {}
        self.active: list[RunGraph] = []  # of the runs in the state, as of the last play
        self.size = 0  # steps in the last play
        self._noted: dict[RunKey, tuple[Run, list[Job]]] = {}
        self._settled_until = -math.inf

    def note(self, run: Run) -> None:
        self._noted[run.key] = (run, run.jobs)

    def play(self, state: State) -> Iterator[None]:
        """Sets `stock_start` and `stock_done` of each node. It pauses now and then."""
        now = state.now
        yield from self._read_notes()
        self.active = [graph for key, graph in self.graphs.items() if key in state.runs]
        graphs = [graph for graph in self.graphs.values() if graph.open]
        self.size = sum([len(graph.open) for graph in graphs])
        self._reset_capacities(state)
        schedule = ListSchedule(self._settled_until, state.parallelism)
        for graph in graphs:
            self._prepare(graph, now, graph.run.key in state.runs)
            if len(graph.open) > 100:
                yield
        for graph in graphs:
            self._link(graph, now)
        for graph in graphs:
            self._enter(graph, schedule)
        yield from schedule.play(now, {graph.end for graph in self.active if graph.open})
        self._settle(graphs, now)
        for key, graph in list(self.graphs.items()):
            if key not in state.runs and (not graph.open or graph.run.last_end < now - LONGEST_REPLAY):
                self.graphs.pop(key).release()

    def _reset_capacities(self, state: State) -> None:
        for name, pool in self.cluster.pools.items():
            pool.size = pool.free = state.capacity.get(name, 0)
        for line in self.cluster.lines.values():
            line.waiting = []
        for limit in self.cluster.limits.values():
            limit.reset()
        for graph in self.graphs.values():
            for limit in graph.limits:
                limit.reset()

    def _read_notes(self) -> Iterator[None]:
        noted, self._noted, size = self._noted, {}, 0
        for key, (run, jobs) in noted.items():
            old = self.graphs.get(key)
            self.graphs[key] = graph = RunGraph(run, jobs, self.cluster)
            if old:
                if old.run.arrival == run.arrival:  # or else it was cleared, and starts over
                    graph.take_over(old)
                old.release()
            if (size := size + len(jobs)) > 1000:
                size = 0
                yield

    @staticmethod
    def _prepare(graph: RunGraph, now: float, is_active: bool) -> None:
        counts = not graph.run.speculative
        for node in graph.open:
            node.next, node.blockers = node.children, node.open_parents
            node.start = node.done = node.ends_by = math.inf
            node.not_before, node.awaits, node.pollers, node.frees = -math.inf, None, None, None
            if job := node.job:
                status, delay, known = job.status, job.delay, 0.0
                if status == DONE:
                    seconds, known = job.took, math.inf
                    if len(job.choices) > 1 and seconds:
                        seconds *= node.estimate / (job.task.costs.get(job.pool) or node.estimate or 1.0)
                elif not is_active:  # the run ended without it, or while it ran
                    seconds, known = (min(now - job.since, node.estimate) if status == RUNNING else 0.0), math.inf
                elif status == RUNNING:
                    known = max(now - job.since, 0.0)
                    seconds = known + job.seconds_left(now)
                else:
                    seconds = node.estimate if counts else 0.0
                node.seconds, node.delay, node.known_until = seconds, delay, known
                node.line, node.limits = (node.home, node.own_limits) if seconds else (None, NO_LIMITS)
            else:
                node.seconds = node.delay = 0.0
                node.line, node.limits = None, node.own_limits
        graph.begin.not_before = graph.run.arrival
        for limit in graph.begin.own_limits:
            graph.end.frees = limit
            limit.free -= graph.begin.pinned
        for node in graph.sensors:
            # What it waited for came when it did, however late stock Airflow would have started to look.
            if (job := node.job) and not node.settled and (job.status == DONE or job.first_started is not None):
                node.ends_by = job.ended if job.status == DONE else now + POKE

    def _link(self, graph: RunGraph, now: float) -> None:
        for need, gate in graph.gates.items():
            other = self.graphs.get(need.run_key)
            tasks = (other.run.dag.by_id.get(target.task_id) for target in need.targets) if other else ()
            gate.parents = [other.last[task] for task in tasks if task] if other else []
            if gate.settled or not need.sure:
                continue
            if not gate.parents and not need.met:
                gate.not_before = now
            for target in gate.parents:
                if not target.settled:
                    target.next = [*target.next, gate]
                    gate.blockers += 1
        for node in graph.sensors:
            needs = [need for need in graph.needs if node.job and need.task is node.job.task]
            if needs and all(need.sure and graph.gates[need].parents for need in needs) and not node.settled:
                # Its own duration was a wait for other steps, which the play repeats.
                polled = graph.polled.get(node)
                node.seconds, node.delay, node.ends_by = min(node.seconds, node.estimate), 0.0, math.inf
                node.awaits = polled if polled and not polled.settled else None

    @staticmethod
    def _enter(graph: RunGraph, schedule: ListSchedule) -> None:
        for node in graph.open:
            if node.pinned:
                node.blockers = -1  # so that it is never released again
                schedule.resume(node, node.stock_start)
            elif not node.blockers:
                schedule.add(node)

    def _settle(self, graphs: list[RunGraph], now: float) -> None:
        horizon = now - LATE_NEWS
        for graph in graphs:
            for node in graph.open:
                node.stock_start = start = node.start
                node.stock_done = node.done
                if start + node.known_until < horizon:
                    horizon = start + node.known_until
        horizon = self._settled_until = max(horizon, now - LONGEST_REPLAY, self._settled_until)
        for graph in graphs:
            if graph.begin.stock_start < horizon:
                still_open: list[Node] = []
                for node in graph.open:
                    if node.done < horizon:
                        graph.settle(node)
                    else:
                        node.pinned = node.start < horizon
                        still_open.append(node)
                graph.open = still_open
