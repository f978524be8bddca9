"""The one scheduler. The simulator and the executor both call `decide`."""

from __future__ import annotations

from collections.abc import Callable

from .model.run import Job
from .plan import Plan
from .policies import Policy
from .queue.ordering import Ordering
from .state import State

TURNS_PER_CLOCK_CHECK = 256


def decide(
    state: State, policy: Policy, *, thorough: bool = False, out_of_time: Callable[[], bool] | None = None
) -> Plan:
    """Give the ready jobs their turns in the policy's order, until nothing more can start.

    `thorough` goes on to the end of the queue, for a caller that wants every reservation and not only the starts.
    Once `out_of_time` says so, this returns the front of the plan, or raises `OutOfTime` if the queue is not yet built.
    `explain` says why any other job waits.
    """
    ordering = ordering_for(state, policy)
    plan = Plan(state, policy, thorough)
    if plan.is_complete:
        return plan
    ordering.refresh(out_of_time)
    had_turn: set[Job] = set()
    for entry in ordering.turns(plan.next_with_a_chance):
        job = entry.job
        if job in had_turn:
            continue
        had_turn.add(job)
        if not plan.limit_on(job):
            _place(plan, policy, job)
        if plan.is_complete or (out_of_time and not len(had_turn) % TURNS_PER_CLOCK_CHECK and out_of_time()):
            break
    return plan


def ordering_for(state: State, policy: Policy) -> Ordering:
    """The state keeps it up to date between decisions, for as long as the policy stays the same."""
    ordering = state.listener
    if not isinstance(ordering, Ordering) or ordering.policy is not policy:
        ordering = policy.ordering(state, policy)
        state.listen(ordering)
    return ordering


def _place(plan: Plan, policy: Policy, job: Job) -> None:
    if len(job.choices) == 1:
        pool, seconds = job.choices[0]
        plan.start_or_wait(job, plan.bookings[pool], seconds)
    else:
        policy.placement(plan, job)
