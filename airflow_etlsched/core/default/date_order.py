"""A DAG's scheduled runs keep date order: a run counts as no smaller than any earlier one that is still active."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ..model.dag import Dag
from .goals import Goal


class DateOrder:
    def __init__(self, size_of: Callable[[Dag], float]) -> None:
        self._size_of = size_of
        self._series: dict[str, dict[Dag, set[Goal]]] = {}
        self._changed: set[str] = set()  # only where runs may differ in size

    def add(self, goal: Goal) -> None:
        by_dag = self._series.setdefault(goal.run.series, {})
        by_dag.setdefault(goal.run.dag, set()).add(goal)
        if len(by_dag) > 1:
            self._changed.add(goal.run.series)

    def remove(self, goal: Goal) -> None:
        run = goal.run
        by_dag = self._series[run.series]
        if len(by_dag) > 1:
            self._changed.add(run.series)
        by_dag[run.dag].remove(goal)
        if not by_dag[run.dag]:
            del by_dag[run.dag]
            if not by_dag:
                del self._series[run.series]

    def update(self) -> Iterator[Goal]:
        """Sets handicaps, and yields the goals whose handicap has changed."""
        while self._changed:
            by_dag = self._series.get(self._changed.pop(), {})
            sizes = {dag: self._size_of(dag) for dag in by_dag}
            goals = [goal for own in by_dag.values() for goal in own]
            largest = 0.0
            for goal in sorted(goals, key=lambda goal: (goal.run.date, goal.run.position, goal.run.key)):
                largest = max(largest, sizes[goal.run.dag])
                if goal.handicap != (handicap := largest - sizes[goal.run.dag]):
                    goal.handicap = handicap
                    yield goal
