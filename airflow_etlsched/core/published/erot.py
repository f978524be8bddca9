"""How long a subflow would take with the pools to itself."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

from ..capacity.availability import SlotProfile
from ..model.dag import Task


def erot(tasks: Iterable[Task], ranks: Mapping[Task, float], capacity: Mapping[str, float]) -> float:
    """Estimated remaining operation time: how long `tasks` would take with the pools to themselves.

    Highest rank first, each task goes where it would end soonest. `tasks` are in dependency order, and a task
    that is listed several times runs that often.
    """
    profiles: dict[str, SlotProfile] = {}
    placed: dict[Task, tuple[float, str]] = {}
    for task in sorted(tasks, key=lambda task: -ranks[task]):
        options = []
        for pool, seconds in task.choices:
            inputs = (
                placed[parent][0] + (parent.transfer_cost if placed[parent][1] != pool else 0.0)
                for parent in task.parents
                if parent in placed
            )
            if pool not in profiles:
                profiles[pool] = SlotProfile(capacity.get(pool, 0))
            start = profiles[pool].earliest(task.slots, seconds, max(inputs, default=0.0))
            options.append((start + seconds, start, pool))
        end, start, pool = min(options)
        if end == math.inf:
            return end
        profiles[pool].take(start, end - start, task.slots)
        placed[task] = max((end, pool), placed.get(task, (0.0, pool)))
    return max((end for end, _ in placed.values()), default=0.0)
