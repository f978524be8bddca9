"""Which jobs stand between now and a set of tasks, in their own run and in the runs that it waits for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..model.dag import Task, inherit
from ..model.run import DONE, Job, Run
from ..state import State

MAX_RUNS_FOLLOWED = 64  # a long chain of runs would otherwise cost its length squared

Step = tuple[Run, Task]


class _Graph:
    """The unfinished tasks of all runs as one graph, explored on demand."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._open: dict[Run, dict[Task, list[Job]]] = {}
        self._needed: dict[Step, list[Step]] = defaultdict(list)

    def jobs(self, run: Run, task: Task) -> list[Job]:
        if run not in self._open and len(self._open) < MAX_RUNS_FOLLOWED:
            self._open[run] = defaultdict(list)
            for job in run.jobs:
                if job.status != DONE:
                    self._open[run][job.task].append(job)
            for need in run.needs:
                if not need.met and (other := self._state.runs.get(need.run_key)):
                    targets = (other.dag.by_id.get(target.task_id) for target in need.targets)
                    self._needed[run, need.task] += [(other, target) for target in targets if target]
        return self._open.get(run, {}).get(task, [])

    def before(self, step: Step) -> Iterator[Step]:
        run, task = step
        earlier = [(run, parent) for parent in task.parents] + self._needed.get(step, [])
        return (other for other in earlier if self.jobs(*other))


def jobs_leading_to(state: State, run: Run, targets: Iterable[Task]) -> Iterator[tuple[Job, float, int]]:
    """Each job that the targets need, with the longest path from its start to their end, and its priority."""
    graph = _Graph(state)
    ends = [(run, task) for task in sorted(targets, key=lambda task: task.task_id) if graph.jobs(run, task)]
    # Depth first, by hand: chains outgrow the call stack, and waits between runs can form a cycle.
    upstream_first: list[Step] = []
    seen: set[Step] = set()
    stack: list[tuple[Step | None, Iterator[Step]]] = [(None, iter(ends))]
    while stack:
        step, earlier = stack[-1]
        if (unseen := next((other for other in earlier if other not in seen), None)) is not None:
            seen.add(unseen)
            stack.append((unseen, graph.before(unseen)))
        else:
            stack.pop()
            if step:
                upstream_first.append(step)

    tails: dict[Step, float] = defaultdict(float)
    inherited: dict[Step, int] = {}
    for step in reversed(upstream_first):
        jobs = graph.jobs(*step)
        own = step[1].priority
        priority = max(own, inherit(own, inherited.get(step, own)))
        for job in jobs:
            yield job, tails[step] + job.seconds, priority
        path = tails[step] + max(job.seconds for job in jobs)
        for other in graph.before(step):
            tails[other] = max(tails[other], path)
            inherited[other] = max(inherited.get(other, priority), priority)
