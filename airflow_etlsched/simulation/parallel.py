"""Independent simulations, each on a core of its own."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterator, Sequence

from ..core.policies import Policy
from .outcome import Outcome
from .scenario import Scenario
from .simulate import simulate

WORTH_A_PROCESS = 10_000  # tasks
TASKS_AT_ONCE = 2_000_000  # in all processes, which bounds their memory

Trial = tuple[Scenario, Policy]

_inherited: Sequence[Trial] = ()  # a scenario takes longer to pickle than to fork with


def simulate_all(trials: Sequence[Trial]) -> Iterator[Outcome]:
    """In the order given."""
    tasks = sum(len(arrival.dag.tasks) for arrival in trials[0][0].arrivals.values())
    processes = min(len(trials), os.cpu_count() or 1, TASKS_AT_ONCE // max(tasks, 1))
    if processes < 2 or tasks < WORTH_A_PROCESS or not hasattr(os, "fork"):
        yield from (simulate(*trial) for trial in trials)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import active_children, get_context

    others = set(active_children())
    with ProcessPoolExecutor(processes, get_context("fork"), _inherit, (trials,)) as pool:
        try:
            yield from pool.map(_simulate, range(len(trials)))
        except BaseException:
            for child in set(active_children()) - others:  # or Ctrl-C would wait for them
                child.kill()
            raise


def _inherit(trials: Sequence[Trial]) -> None:
    global _inherited
    _inherited = trials
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _simulate(number: int) -> Outcome:
    return simulate(*_inherited[number])
