"""`etlsched simulate`"""

from __future__ import annotations

import gc
import sys
from argparse import Namespace
from collections import Counter
from pathlib import Path

import msgspec

from ..core.policies import Policy
from ..report.wording import figures
from ..simulation.metrics import measure
from ..simulation.outcome import Outcome
from ..simulation.scenario import Scenario, load_scenario
from ..simulation.simulate import simulate
from .output import output_path, print_json, write
from .policy import chosen_policy, with_max_delay


def _with_progress(scenario: Scenario, policy: Policy) -> Outcome:
    from ..report.terminal import progress  # as slow to import as a small scenario is to play

    with progress(transient=True) as bar:
        tasks = bar.add_task("tasks", total=sum(len(arrival.dag.tasks) for arrival in scenario.arrivals.values()))
        return simulate(scenario, policy, lambda plan: bar.advance(tasks, len(plan.starts)))


def main(args: Namespace) -> None:
    policy = chosen_policy(args.policy, args)
    schedule = output_path(args.schedule, args.scenario) if args.schedule else None
    scenario = with_max_delay(load_scenario(Path(args.scenario)), args)
    gc.freeze()  # or each collection, and the exit, walks the whole scenario
    outcome = _with_progress(scenario, policy) if sys.stderr.isatty() else simulate(scenario, policy)
    metrics = measure(scenario, outcome)
    if schedule:
        write(schedule, msgspec.json.encode(outcome.rows))
    if args.json:
        print_json(metrics)
        return
    print(f"{metrics.runs:,} runs and {metrics.tasks:,} tasks under the {policy.name} policy")
    seconds = (metrics.mean_turnaround, metrics.p95_turnaround, metrics.worst_turnaround, None, metrics.makespan)
    for number, (name, value) in enumerate(figures(metrics).items()):
        exact = seconds[number] if number < len(seconds) else None
        print(f"  {name:18}{value:>10}" + (f"  ({exact:.1f} s)" if exact and exact >= 60 else ""))
    if outcome.choices:
        times = Counter(name for _, name in outcome.choices)
        print(f"It changed to: {', '.join(f'{name} ({count}x)' for name, count in times.most_common())}")
