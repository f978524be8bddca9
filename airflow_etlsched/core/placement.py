"""Where a job with a choice of pools goes when its turn comes: a placement starts it, or has it wait for a pool."""

from __future__ import annotations

import math
from collections.abc import Callable

from .model.run import Job
from .plan import Plan

Placement = Callable[[Plan, Job], None]


def own_pool(plan: Plan, job: Job) -> None:
    """Stock Airflow: the pool that the DAG names, or nowhere."""
    for pool, seconds in job.choices:
        if pool == job.task.pool:
            plan.start_or_wait(job, plan.bookings[pool], seconds)


def first_free(plan: Plan, job: Job) -> None:
    """The fastest pool that has room now. If none has, the job waits at the head of each one's queue."""
    for pool, seconds in job.choices:
        if pool in plan.open and plan.open[pool].fits(job.slots, seconds):
            plan.start(job, plan.open[pool], seconds)
            return
    for pool, seconds in job.choices:
        if pool in plan.open:
            plan.wait(job, plan.open[pool], seconds)


def earliest_start(plan: Plan, job: Job) -> None:
    """The paper's priority backfilling (PB): the first moment at which any pool has room."""
    bookings = plan.bookings
    pool, seconds = min(job.choices, key=lambda choice: bookings[choice[0]].earliest(job.slots, choice[1]))
    plan.start_or_wait(job, bookings[pool], seconds)


def soonest_finish(plan: Plan, job: Job) -> None:
    """A slower pool only if the job ends sooner there than behind the jobs ahead of it in a faster one."""
    choices, slots, bookings = job.choices, job.slots, plan.bookings
    pool, best_seconds = choices[0]
    best = bookings[pool]
    soonest = math.inf
    for pool, seconds in choices:
        if seconds >= soonest:
            break
        booking = bookings[pool]
        if slots <= booking.free and pool in plan.open and booking.fits(slots, seconds):
            plan.start(job, booking, seconds)
            return
        # Until enough jobs have ended, and then the queue so far has been served.
        end = booking.queued_work / (booking.pool.capacity or 1) + seconds
        if end < soonest:
            end += booking.waits[slots] if slots in booking.waits else booking.time_until_free(slots)
        if end < soonest:
            soonest, best, best_seconds = end, booking, seconds
    plan.wait(job, best, best_seconds)
