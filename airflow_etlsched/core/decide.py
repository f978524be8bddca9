"""The one scheduler. The simulator and the executor both call `decide`."""

from __future__ import annotations

import math
from heapq import heappop, heappush

from .model.run import Job
from .plan import Plan
from .policies import Policy
from .queue.ordering import Claim, Entry
from .state import State


def decide(state: State, policy: Policy, *, thorough: bool = False) -> Plan:
    """Give the ready jobs their turns in the policy's order, until nothing more can start.

    `thorough` goes on to the end of the queue, for a caller that wants every reservation and not only the starts.
    `reasons.explain` says why any other job waits.
    """
    queue = state.queue_for(policy)
    plan = Plan(state, policy)
    open_pools, run_load, place = plan.open, plan.run_load, policy.placement
    if not open_pools and not thorough:
        return plan
    all_heads = queue.refresh()
    heads = all_heads.front
    may_skip = not thorough and policy.reservations < math.inf
    had_turn: set[Job] = set()
    followers: list[Entry] = []  # merged with `heads`, which stays as it is for the next decision
    next_head, head_count = 0, len(heads)

    while open_pools or thorough:
        if next_head == head_count and all_heads.back:
            head_count = all_heads.deepen()
        if next_head < head_count and (not followers or heads[next_head] < followers[0]):
            _, _, _, _, position, lane = heads[next_head]
            next_head += 1
        elif followers:
            _, _, _, _, position, lane = heappop(followers)
        else:
            break
        ready = lane.ready
        job = ready[position][3]
        following = position + 1
        run = job.run
        if run.running + run_load.get(run, 0) >= run.dag.max_active_tasks:  # `run_is_full`, without the call
            if not lane.shared:
                continue
        elif (
            may_skip
            and not ((booking := open_pools.get(job.choices[0][0])) and booking.promises_left > 0)
            and (hopeful := _next_with_a_chance(plan, ready, position)) > position
        ):
            following = hopeful
        elif job not in had_turn:
            had_turn.add(job)
            if job.task.restricted and (plan.task_is_full(job) or plan.sensor_must_wait(job)):
                pass
            elif len(job.choices) == 1:
                pool, seconds = job.choices[0]
                plan.start_or_wait(job, plan.bookings[pool], seconds)
            else:
                place(plan, job)
        if following < len(ready):
            heappush(followers, lane.entry(following))
    return plan


def _next_with_a_chance(plan: Plan, ready: list[Claim], first: int) -> int:
    """Pass over jobs that can neither start nor reserve, which is far cheaper than giving each a turn."""
    open_pools, counts_queues = plan.open, plan.state.movable
    for position in range(first, len(ready)):
        job = ready[position][3]
        slots = job.slots
        for pool, seconds in job.choices:
            if pool in open_pools:
                booking = open_pools[pool]
                if booking.promises_left > 0 or (
                    slots <= booking.free and seconds <= booking.windows.get(slots, seconds)
                ):
                    return position
                booking.refusals_left -= 1
                if not booking.refusals_left and booking.is_held():
                    del open_pools[pool]
                    if not open_pools:
                        return len(ready)
        if counts_queues:
            pool, seconds = job.choices[0]
            plan.bookings[pool].queued_work += seconds * slots
    return len(ready)
