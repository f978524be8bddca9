"""Why a ready job is not among a plan's starts. Worked out on request, since most decisions are never questioned."""

from __future__ import annotations

from typing import NamedTuple

from .model.run import Job
from .plan import Cause, Plan


class Explanation(NamedTuple):
    cause: Cause
    detail: str
    behind: Job | None = None  # whose reservation is in the way


def explain(plan: Plan, job: Job) -> Explanation:
    state, task = plan.state, job.task
    pools = [pool for pool, _ in job.choices if plan.policy.moves_tasks or pool == task.pool or len(job.choices) == 1]
    if all(state.capacity.get(pool, 0) < job.slots for pool in pools):
        sizes = (
            f"pool {pool} has {state.capacity[pool]:g}" if pool in state.capacity else f"pool {pool} does not exist"
            for pool in pools
        )
        return Explanation(Cause.NO_POOL, f"it needs {_slots(job.slots)}, and {', '.join(sizes)}")
    mine = plan.reservation_of(job)
    if not mine and (limit := _limit_reached(plan, job)):
        return limit
    for pool, seconds in job.choices:
        booking = plan.bookings[pool]
        if pool in pools and job.slots <= booking.free:
            if others := [held for held in booking.reservations() if held.job is not job]:
                first = min(others, key=lambda held: held.start)
                verb = "would delay" if plan.policy.fills_gaps else "may not pass"
                return Explanation(Cause.KEPT_FOR_RESERVATION, f"it {verb} a reservation in pool {pool}", first.job)
            if seconds > job.choices[0][1]:
                detail = f"waiting for pool {pools[0]} ends sooner than starting in {pool}"
                return Explanation(Cause.FASTER_POOL, detail)
    if mine and job.slots > 1:
        detail = f"it has {_slots(job.slots)} reserved in pool {mine.pool}, which is not yet empty enough"
        return Explanation(Cause.RESERVED, detail)
    free = ", ".join(f"pool {pool} has {max(plan.bookings[pool].free, 0):g} free" for pool in pools)
    return Explanation(Cause.POOL_FULL, f"it needs {_slots(job.slots)}, and {free}")


def _limit_reached(plan: Plan, job: Job) -> Explanation | None:
    cause, run = plan.limit_on(job), job.run
    most = run.dag.max_active_tasks
    if cause is Cause.RUN_LIMIT and run.running + sum(other.run is run for other in plan.starts) >= most:
        return Explanation(cause, f"its run is at max_active_tasks = {most}")
    if cause is Cause.TASK_LIMIT:
        return Explanation(cause, "its task is at max_active_tis_per_dag or max_active_tis_per_dagrun")
    if cause is Cause.SENSOR:
        return Explanation(cause, "it would only poll, on a slot that the task it waits for may need")
    if plan.free_workers <= 0:
        return Explanation(Cause.PARALLELISM, f"all workers are busy (parallelism = {plan.state.parallelism:g})")
    if cause is Cause.RUN_LIMIT:
        return Explanation(cause, f"its run may have {most} tasks running, and others of its tasks are next")
    return None


def _slots(count: int) -> str:
    return "1 slot" if count == 1 else f"{count} slots"
