"""Which jobs stand between now and a run's end, in that run and in the runs that it waits for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ..model.dag import DEFAULT_PRIORITY, Task, inherit
from ..model.run import DONE, Job, Run
from ..state import State
from .priority import declared_priority

# Every waiting run lists the jobs that it needs, so a long chain of runs, or many that wait for a large one, would cost
# their number squared. The promise and deadlines reach past these limits, and so does a boost.
MAX_RUNS_FOLLOWED = 64
MAX_JOBS_FOLLOWED = 512  # in one run

RunTask = tuple[Run, Task]


class _Graph:
    """The unfinished tasks of all runs as one graph, explored on demand."""

    def __init__(self, state: State, waiter: Run) -> None:
        self._state, self._waiter = state, waiter
        self._open: dict[Run, dict[Task, list[Job]]] = {}
        self._needed: dict[RunTask, list[RunTask]] = defaultdict(list)

    def jobs(self, run: Run, task: Task) -> list[Job]:
        if run not in self._open and self._follows(run):
            self._open[run] = defaultdict(list)
            for job in run.jobs:
                if job.status != DONE:
                    self._open[run][job.task].append(job)
            for need in run.needs:
                if not need.met and (other := self._state.runs.get(need.run_key)):
                    targets = (other.dag.by_id.get(target.task_id) for target in need.targets)
                    self._needed[run, need.task] += [(other, target) for target in targets if target]
        return self._open.get(run, {}).get(task, [])

    def _follows(self, run: Run) -> bool:
        is_small = len(run.jobs) <= MAX_JOBS_FOLLOWED or run is self._waiter or self._waiter.boosted
        return is_small and len(self._open) < MAX_RUNS_FOLLOWED

    def before(self, step: RunTask) -> Iterator[RunTask]:
        run, task = step
        earlier = [(run, parent) for parent in task.parents] + self._needed.get(step, [])
        return (other for other in earlier if self.jobs(*other))


def jobs_leading_to(state: State, run: Run) -> Iterator[tuple[Job, float, int]]:
    """Each job that the run needs, with the longest path from its start to the run's end, and its priority."""
    graph = _Graph(state, run)
    ends = [(run, task) for task in sorted(run.dag.tasks, key=lambda task: task.task_id) if graph.jobs(run, task)]
    # Depth first, by hand: chains outgrow the call stack, and waits between runs can form a cycle.
    upstream_first: list[RunTask] = []
    seen: set[RunTask] = set()
    stack: list[tuple[RunTask | None, Iterator[RunTask]]] = [(None, iter(ends))]
    while stack:
        step, earlier = stack[-1]
        if (unseen := next((other for other in earlier if other not in seen), None)) is not None:
            seen.add(unseen)
            stack.append((unseen, graph.before(unseen)))
        else:
            stack.pop()
            if step:
                upstream_first.append(step)

    tails: dict[RunTask, float] = defaultdict(float)
    inherited: dict[RunTask, int] = {}
    for step in reversed(upstream_first):
        jobs = graph.jobs(*step)
        priorities = [inherit(declared_priority(job), inherited.get(step, DEFAULT_PRIORITY)) for job in jobs]
        for job, priority in zip(jobs, priorities, strict=True):
            yield job, tails[step] + job.seconds, priority
        priority = max(priorities)
        path = tails[step] + max(job.seconds for job in jobs)
        for other in graph.before(step):
            tails[other] = max(tails[other], path)
            inherited[other] = max(inherited.get(other, priority), priority)
