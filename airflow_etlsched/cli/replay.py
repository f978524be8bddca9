"""`etlsched replay`"""

from __future__ import annotations

import math
import sys
from argparse import Namespace
from pathlib import Path

from ..core.errors import InputError
from ..core.policies import policy_named
from ..report.terminal import print_table
from ..report.verdict import verdict
from ..report.wording import change, duration, printable
from ..simulation.replay import WORTH_HAVING, DagChange, dag_changes, replay, resized
from ..simulation.scenario import build_scenario, load_scenario
from .export import read_history
from .output import output_path, print_json, write
from .policy import with_max_delay

DAGS_SHOWN = 10


def main(args: Namespace) -> None:
    policy = policy_named(args.policy)
    html = output_path(args.html, args.scenario) if args.html else None
    sizes = dict(map(_pool_size, args.pool or ()))
    if args.parallelism is not None and args.parallelism < 1:
        raise InputError("--parallelism must be at least 1")
    history = load_scenario(Path(args.scenario)) if args.scenario else build_scenario(read_history(args.since))
    history = with_max_delay(history, args)
    result = replay(history, resized(history, sizes, args.parallelism), policy, _announce)
    lines, changes = verdict(result), dag_changes(result.stock, result.ours)
    if what_ifs := [*(args.pool or ()), *([f"parallelism={args.parallelism}"] if args.parallelism else ())]:
        lines.insert(1, f"What if: {', '.join(what_ifs)}.")
    if html:
        from ..report.html import render_report

        write(html, render_report("Replay of Airflow's history", lines, result.stock, result.ours).encode())
    if args.json:
        smallest = result.smallest
        print_json(
            {
                "observed_mean_turnaround": result.observed,
                "stock": result.stock.metrics,
                "ours": result.ours.metrics,
                "once_learned": result.once_learned,
                "smallest": smallest and {"pools": smallest.pools, "parallelism": smallest.parallelism},
                "dags": changes,
                "summary": lines,
            }
        )
        return
    print(*map(printable, lines), sep="\n")
    _print_dags("DAGs that win", [each for each in changes if each.before > WORTH_HAVING * each.after])
    _print_dags("DAGs that lose", [each for each in reversed(changes) if each.after > WORTH_HAVING * each.before])


def _announce(step: str) -> None:
    if sys.stderr.isatty():
        print(f"{step}...", file=sys.stderr)


def _pool_size(text: str) -> tuple[str, float]:
    name, _, slots = (part.strip() for part in text.rpartition("="))
    if not name or not (slots.isdecimal() or slots == "-1"):
        raise InputError(f"--pool {text!r} is not NAME=SLOTS")
    return name, math.inf if slots == "-1" else int(slots)


def _print_dags(title: str, changes: list[DagChange]) -> None:
    print(f"\n{title}: {len(changes) or 'none'}")
    if changes:
        rows = (
            [c.name, c.runs, duration(c.before), duration(c.after), change(c.before, c.after)]
            for c in changes[:DAGS_SHOWN]
        )
        print_table(["DAG", "runs", "before", "after", "change"], rows)
