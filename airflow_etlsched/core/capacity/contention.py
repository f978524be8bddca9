"""Whether runs could ever have to wait for each other, however long their tasks take."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from ..model.dag import Task
from ..model.run import DONE, PENDING, Run

Path = dict[str, int]  # the slots of its widest job in each pool


def room_for_all(runs: Iterable[Run], capacity: Mapping[str, float], workers: float) -> bool:
    """If so, every job can start as soon as it is ready, in the only pool that it has, and no policy matters."""
    wanted: Counter[str] = Counter()
    for run in runs:
        paths = _cover(run, min(workers, run.dag.max_active_tasks))
        if paths is None:
            return False
        workers -= len(paths)
        for path in paths:
            wanted.update(path)
    return all(slots <= capacity.get(pool, 0) for pool, slots in wanted.items())


def _cover(run: Run, most: float) -> list[Path] | None:
    """Paths through all unfinished jobs. None if `most` will not do, or a job may move or has a limit of its own."""
    paths: list[Path] = []
    ending_in: dict[Task, list[Path]] = defaultdict(list)
    for job in run.jobs:
        if job.status == DONE:
            continue
        parents = job.task.parents if job.status == PENDING else ()  # a trigger rule may have let it start early
        path = next((ending_in[parent].pop() for parent in parents if ending_in[parent]), None)
        if path is None:
            paths.append(path := {})
        pool = job.task.pool
        if len(paths) > most or len(job.choices) > 1 or job.choices[0][0] != pool or job.task.restricted:
            return None
        path[pool] = max(path.get(pool, 0), job.slots)
        ending_in[job.task].append(path)
    return paths
