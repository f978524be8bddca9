"""Why a ready job is not among a plan's starts. Worked out on request, since most decisions are never questioned."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from .model.run import Job
from .plan import Plan


class Cause(Enum):
    NO_POOL = "no pool is large enough"
    RESERVED = "reserved"
    RUN_LIMIT = "max_active_tasks"
    TASK_LIMIT = "max_active_tis"
    SENSOR = "sensor"
    PARALLELISM = "parallelism"
    KEPT_FOR_RESERVATION = "kept for a reservation"
    FASTER_POOL = "waiting for a faster pool"
    POOL_FULL = "pool full"


class Reason(NamedTuple):
    cause: Cause
    detail: str
    behind: Job | None = None  # whose reservation is in the way


def explain(plan: Plan, job: Job) -> Reason:
    state, task = plan.state, job.task
    pools = [pool for pool, _ in job.choices if plan.policy.moves_tasks or pool == task.pool or len(job.choices) == 1]
    if all(state.capacity.get(pool, 0) < job.slots for pool in pools):
        sizes = (
            f"pool {pool} has {state.capacity[pool]:g}" if pool in state.capacity else f"pool {pool} does not exist"
            for pool in pools
        )
        return Reason(Cause.NO_POOL, f"it needs {_slots(job.slots)}, and {', '.join(sizes)}")
    mine = plan.reservation_of(job)
    if not mine and (limit := _limit_reached(plan, job)):
        return limit
    for pool, seconds in job.choices:
        booking = plan.bookings[pool]
        if pool in pools and job.slots <= booking.free:
            if others := [held for held in booking.reservations() if held.job is not job]:
                first = min(others, key=lambda held: held.start)
                verb = "would delay" if plan.policy.fills_gaps else "may not pass"
                return Reason(Cause.KEPT_FOR_RESERVATION, f"it {verb} a reservation in pool {pool}", first.job)
            if seconds > job.choices[0][1]:
                return Reason(Cause.FASTER_POOL, f"waiting for pool {pools[0]} ends sooner than starting in {pool}")
    free = ", ".join(f"pool {pool} has {max(plan.bookings[pool].free, 0):g} free" for pool in pools)
    if mine and job.slots > 1:
        return Reason(
            Cause.RESERVED, f"it has {_slots(job.slots)} reserved in pool {mine.pool}, which is not yet empty enough"
        )
    return Reason(Cause.POOL_FULL, f"it needs {_slots(job.slots)}, and {free}")


def _limit_reached(plan: Plan, job: Job) -> Reason | None:
    if job.run.running + sum(other.run is job.run for other in plan.starts) >= job.run.dag.max_active_tasks:
        return Reason(Cause.RUN_LIMIT, f"its run is at max_active_tasks = {job.run.dag.max_active_tasks}")
    if plan.task_is_full(job):
        return Reason(Cause.TASK_LIMIT, "its task is at max_active_tis_per_dag or max_active_tis_per_dagrun")
    if plan.sensor_must_wait(job):
        return Reason(Cause.SENSOR, "it would only poll, on a slot that the task it waits for may need")
    if plan.free_workers <= 0:
        return Reason(Cause.PARALLELISM, f"all workers are busy (parallelism = {plan.state.parallelism:g})")
    if plan.run_is_full(job.run):
        return Reason(Cause.RUN_LIMIT, "the rest of its run's max_active_tasks is reserved for tasks ahead of it")
    return None


def _slots(count: int) -> str:
    return "1 slot" if count == 1 else f"{count} slots"
