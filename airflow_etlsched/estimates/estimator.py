"""From a blueprint, history and a run's row counts to the DAG that the scheduler plans with."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from operator import attrgetter
from statistics import fmean, geometric_mean, median

from ..core.model.dag import Dag, Task
from ..core.parsing import MAX_SECONDS
from . import series
from .blueprint import Blueprint, Outline
from .hints import Hints, PerPool
from .memory import DagMemory, Memory, Observation, TaskMemory
from .series import CostLine
from .volumes import RowCounts, flow_rows

UNKNOWN_COST = 60.0  # seconds, for a task about which nothing at all is known
POKE_SECONDS = 1.0
HINT_SPREAD = 0.4
BORROWED_SPREAD = 1.0

_declared = attrgetter(*(each.name for each in fields(Task) if each.init))  # far faster than `copy`


@dataclass(slots=True)
class Estimate:
    seconds: float
    source: str
    spread: float  # standard deviation of ln(actual / seconds)
    runs: int = 0
    recent_error: float | None = None


Estimates = dict[str, dict[str, Estimate]]  # by task, then pool


@dataclass(slots=True)
class Estimator:
    memory: Memory = field(default_factory=Memory)
    # Pools that can stand in for each other, with their speeds.
    interchangeable: list[dict[str, float]] = field(default_factory=list)
    queues: dict[str, str] = field(default_factory=dict)  # that a task takes when it is moved to a pool

    def dag(
        self, blueprint: Blueprint, known: RowCounts | None = None, adjust: Callable[[Task], None] | None = None
    ) -> Dag:
        learned = self._learned(blueprint)
        flow = flow_rows(blueprint, known or RowCounts(), learned)
        estimates = self.estimates(blueprint, flow)
        tasks = []
        for outline in blueprint.outlines:
            task = Task(*_declared(outline.task))
            name = task.task_id
            task.costs, task.spread = {}, math.inf
            for pool, estimate in estimates[name].items():
                task.costs[pool], task.spread = estimate.seconds, min(task.spread, estimate.spread)
            task.rows_in, task.rows_out = flow.rows_in.get(name, 0.0), flow.rows_out.get(name, 0.0)
            task.instances = count = _instances(outline, learned.get(name))
            at_once = min(
                blueprint.max_active_tasks, task.max_active_per_run or math.inf, task.max_active_per_dag or math.inf
            )
            task.rounds = count if outline.repeats or count < 1 else math.ceil(count / max(at_once, 1))
            if adjust:
                adjust(task)
            tasks.append(task)
        return Dag(blueprint.dag_id, tasks, blueprint.max_active_tasks)

    def estimates(self, blueprint: Blueprint, flow: RowCounts | None = None) -> Estimates:
        learned = self._learned(blueprint)
        if flow is None:
            flow = flow_rows(blueprint, RowCounts(), learned)
        found: Estimates = {}
        for outline in blueprint.outlines:
            name = outline.task.task_id
            rows = flow.rows_in.get(name)
            if rows is not None:
                rows /= max(_instances(outline, learned.get(name)), 1.0)
            found[name] = self._own_estimates(outline, learned.get(name), rows)
        if not all(found.values()):
            self._borrow(blueprint, found)
        return found

    def learn(self, blueprint: Blueprint, observations: list[Observation], known: RowCounts) -> None:
        """Learn from one finished run. Its row counts also tell the size of the tasks that reported none."""
        memory = self.memory.dags.get(blueprint.dag_id) or DagMemory()
        flow = flow_rows(blueprint, known, memory.tasks) if known else known
        for seen in observations:
            rows_in, rows_out = flow.rows_in.get(seen.task_id), known.rows_out.get(seen.task_id)
            if seen.seconds:
                seen.rows_in = rows_out if rows_in is None else rows_in
                if rows_out is not None and seen.rows_in:
                    seen.selectivity = rows_out / seen.rows_in
        memory.learn(observations)
        self.memory.put(blueprint.dag_id, memory)

    def _learned(self, blueprint: Blueprint) -> Mapping[str, TaskMemory]:
        memory = self.memory.dags.get(blueprint.dag_id)
        return memory.tasks if memory else {}

    def speeds(self, outline: Outline) -> dict[str, float]:
        """The pools that the task may use, with their speeds against its own. Hints by pool override the settings."""
        for hint in (outline.hints.cost, outline.hints.cost_per_row):
            if isinstance(hint, dict):
                return dict.fromkeys(hint, 1.0)
        if outline.speeds:
            return outline.speeds
        home = outline.task.pool
        for group in self.interchangeable:
            if home in group:
                # A task that names a queue may need what its workers have, such as a GPU, so no move may change it.
                keeps_queue = outline.queue not in (None, self.queues.get(home))
                return {
                    pool: speed / group[home]
                    for pool, speed in group.items()
                    if pool == home or not keeps_queue or self.queues.get(pool, outline.queue) == outline.queue
                }
        return {home: 1.0}

    def _own_estimates(self, outline: Outline, past: TaskMemory | None, rows: float | None) -> dict[str, Estimate]:
        """Empty if the task has neither hints nor history."""
        if outline.instant:
            return {outline.task.pool: Estimate(0.0, "needs no worker", 0.0)}
        if outline.only_waits and outline.hints.cost is None:
            return {outline.task.pool: Estimate(POKE_SECONDS, "waits for another DAG", HINT_SPREAD)}
        hints = outline.hints
        hinted = hints.cost is not None or (hints.cost_per_row is not None and rows is not None)
        if not hinted and not (past and past.durations):
            return {}
        speeds = self.speeds(outline)
        lines = {
            pool: _hinted_line(hints, pool, speed) if hinted else CostLine(1 / speed, 0.0)
            for pool, speed in speeds.items()
        }
        prior = {pool: min(line.setup + line.rate * (rows or 0.0), MAX_SECONDS) for pool, line in lines.items()}
        seen: dict[str, Estimate] = {}
        for pool, samples in past.durations.items() if past else ():
            seconds = min(series.predict(samples, rows, lines.get(pool) if hinted else None), MAX_SECONDS)
            source = "history, by rows" if rows is not None and series.fit(samples) else "history"
            seen[pool] = Estimate(seconds, source, series.spread(samples), len(samples), series.recent_error(samples))
        if not seen:
            return {pool: Estimate(seconds, "hint", HINT_SPREAD) for pool, seconds in prior.items()}
        # In a pool where it has not run, it is as much slower or faster than expected as it was elsewhere.
        usual = fmean(prior.values())
        surprise = geometric_mean(
            [estimate.seconds / max(prior.get(pool, usual), series.FLOOR) for pool, estimate in seen.items()]
        )
        return {
            pool: seen.get(pool)
            or Estimate(max(seconds, series.FLOOR) * surprise, "history in another pool", HINT_SPREAD)
            for pool, seconds in prior.items()
        }

    def _borrow(self, blueprint: Blueprint, found: Estimates) -> None:
        """A task with neither hints nor history takes the median of the most similar tasks that have some."""
        known_by_kind: dict[object, list[float]] = defaultdict(list)
        for outline in blueprint.outlines:
            if (own := found[outline.task.task_id]) and not (outline.instant or outline.only_waits):
                mean = fmean([estimate.seconds for estimate in own.values()])
                for kind in (_siblings(outline), outline.operator, None):
                    known_by_kind[kind].append(mean)
        usual = {kind: median(values) for kind, values in known_by_kind.items()}
        in_all_dags = self.memory.usual_seconds("")

        @cache
        def further(operator: str) -> tuple[str, float]:
            sources = {
                "operator in this DAG": usual.get(operator),
                "operator": self.memory.usual_seconds(operator) if operator else None,
                "DAG": usual.get(None),
                "all DAGs": in_all_dags,
            }
            return next(((s, v) for s, v in sources.items() if v is not None), ("default", UNKNOWN_COST))

        for outline in blueprint.outlines:
            if not found[outline.task.task_id]:
                siblings = usual.get(_siblings(outline)) if usual else None
                source, seconds = further(outline.operator) if siblings is None else ("siblings", siblings)
                found[outline.task.task_id] = {
                    pool: Estimate(seconds / speed, source, BORROWED_SPREAD)
                    for pool, speed in self.speeds(outline).items()
                }


def _siblings(outline: Outline) -> object:
    return outline.operator, frozenset(outline.task.upstream)


def _instances(outline: Outline, past: TaskMemory | None) -> float:
    if outline.width is not None:
        return float(outline.width)
    return past.usual_count if past and past.counts else 1.0


def _hinted_line(hints: Hints, pool: str, speed: float) -> CostLine:
    return CostLine(_in_pool(hints.cost, pool) / speed, _in_pool(hints.cost_per_row, pool) / speed)


def _in_pool(value: PerPool | None, pool: str) -> float:
    if isinstance(value, dict):
        return value.get(pool, max(value.values()))
    return value or 0.0
