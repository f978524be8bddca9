"""Keep sensors from filling the slots that the tasks they wait for need."""

from __future__ import annotations

import math
from collections.abc import Mapping

from .runs import Job
from .state import State

UNSEEN_TARGET_WAIT = 300.0  # seconds that a sensor gives a run that does not exist yet


def target_is_under_way(state: State, job: Job) -> bool:
    """A sensor that would only hold a slot if it started now."""
    return job.task.polls and any(
        need.task is job.task and not need.met and need.run_key in state.runs for need in job.run.needs
    )


def would_crowd_its_target(state: State, job: Job, polling: Mapping[Job, str], max_wait: float) -> bool:
    """Sensors leave half of the workers, and half of each pool that their target's DAG uses."""
    task = job.task
    needs = [need for need in job.run.needs if need.task is task and not need.met]
    # Which run a sensor watches is a guess, so in the end one at a time is let through regardless.
    patience = max_wait if target_is_under_way(state, job) else UNSEEN_TARGET_WAIT
    if not needs or (not polling and state.now - job.since >= patience):
        return False
    if len(polling) + 1 > state.parallelism / 2:
        return True
    for pool in task.costs:
        capacity = state.pools[pool].capacity
        widest = max(need.dag.widest_in(pool) for need in needs)
        if widest and capacity < math.inf:
            held = sum(other.slots for other, where in polling.items() if where == pool)
            if held + job.slots > capacity - max(capacity / 2, widest):
                return True
    return False
