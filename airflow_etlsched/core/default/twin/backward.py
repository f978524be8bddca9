"""The latest start of each job: pack the remaining work backwards from the times that it is due.

The run with the most work left is packed first, and so ends last. Each play overwrites the nodes' `start` and `done`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping

from ...model.run import RUNNING, Job, Run
from ...state import State
from ..sizes import pool_seconds, work_weight
from .list_schedule import ListSchedule
from .run_graph import NO_LIMITS, Node
from .stock import StockTwin

PADDING_PER_OVERRUN = 1.0


def unstarted_ancestors(targets: Iterable[Node], seen: set[Node]) -> list[Node]:
    """The targets and all that they wait for, in any run, other than what has started or is in `seen`."""
    found: list[Node] = []
    stack = list(targets)
    while stack:
        node = stack.pop()
        if node not in seen and not ((job := node.job) and job.status >= RUNNING):
            seen.add(node)
            found.append(node)
            stack += node.parents
    return found


def latest_starts(state: State, twin: StockTwin, due: Mapping[Node, float], found: dict[Job, float]) -> Iterator[None]:
    """Fills `found`. Time runs backwards here: a step is released when it is due, and ends when it has to start."""
    now, padding = state.now, 1 + PADDING_PER_OVERRUN * state.overrun.mean
    included: set[Node] = set()
    nodes = unstarted_ancestors(due, included)
    work: dict[Run, float] = {}
    first: dict[Run, float] = {}  # the shortest `head` left
    for node in nodes:
        node.blockers, node.not_before, node.delay = 0, -due.get(node, math.inf), 0.0
        node.done = node.ends_by = math.inf
        node.awaits = node.pollers = node.frees = None
        node.seconds, line = node.estimate * padding, node.home
        node.line, node.limits = (line, node.own_limits) if line and line.slots <= line.pool.size else (None, NO_LIMITS)
        if line and (job := node.job):
            run = job.run
            work[run] = work.get(run, 0.0) + pool_seconds(node.estimate, line.slots, line.pool.size, state.parallelism)
            if (head := node.head - node.estimate) < first.get(run, math.inf):
                first[run] = head
    yield
    weight = work_weight(state)
    for node in nodes:
        node.next = parents = [parent for parent in node.parents if parent in included]
        for parent in parents:
            parent.blockers += 1
        if node.line and (job := node.job):
            run = job.run
            node.entry = (first[run] - weight * work[run] - node.head, job.key, node.stock_entry[-2], node)
    yield
    twin.reset_capacities(state)
    schedule = ListSchedule(-math.inf, state.parallelism)
    for node in nodes:
        if not node.blockers:
            schedule.add(node)
    for name, pool in twin.cluster.pools.items():
        for left, job in state.pools[name].releases(now):
            schedule.withdraw(pool, job.slots, -(now + left))
    yield from schedule.play()
    for node in nodes:
        if job := node.job:
            # A step is left unplayed if running jobs leave it no room, or waits form a circle.
            latest = -node.done if node.done < math.inf else now
            if latest < found.get(job, math.inf):
                found[job] = latest
