"""A replay in plain sentences."""

from __future__ import annotations

from ..simulation.replay import WORTH_HAVING, Replay, speedup
from .wording import change, duration

TRUSTED_ERROR = 0.15


def verdict(replay: Replay) -> list[str]:
    stock, ours = replay.stock.metrics, replay.ours.metrics
    before, after = stock.mean_turnaround, ours.mean_turnaround
    lines = [f"{stock.runs:,} runs with {stock.tasks:,} tasks."]
    if replay.observed:
        error = before / replay.observed - 1
        lines.append(
            f"Their mean turnaround was {duration(replay.observed)}. "
            f"Simulated stock Airflow gives {duration(before)}, which is {error:+.0%} off."
        )
        if abs(error) > TRUSTED_ERROR:
            lines.append(
                "That is a poor match, so treat the rest as rough. Usual causes: pools or parallelism were different "
                "then, workers were fewer than parallelism, or these runs were not under a stock executor."
            )
    lines.append(f"Under the {ours.policy} policy the mean is {duration(after)}: {change(before, after)}.")
    if replay.once_learned:
        learned = replay.once_learned.mean_turnaround
        lines.append(f"With durations learned before the period: {duration(learned)}, {change(before, learned)}.")
    if replay.unlimited is not None:
        if speedup(before, replay.unlimited) < WORTH_HAVING + 0.05:
            lines.append(
                "There is no gain to be had: tasks hardly wait for slots. "
                f"With unlimited slots the mean would still be {duration(replay.unlimited)}."
            )
        else:
            lines.append(
                "There is no real gain. Tasks do wait for slots, but reordering does not help: the runs that compete "
                "are of similar size, or priorities already decide. "
                f"Unlimited slots would give {duration(replay.unlimited)}."
            )
    if stock.deadlines:
        lines.append(f"Deadlines met: {stock.deadlines_met} of {stock.deadlines} before, {ours.deadlines_met} after.")
    today, smallest = replay.stock.scenario, replay.smallest
    if smallest:
        cuts = [
            f"pool {name} from {slots:g} to {smallest.pools[name]:g} slots"
            for name, slots in today.pools.items()
            if smallest.pools[name] < slots
        ]
        if smallest.parallelism < today.parallelism:
            cuts.append(f"parallelism from {today.parallelism:g} to {smallest.parallelism:g}")
        lines.append(f"Or keep today's finishing times and cut {', '.join(cuts)}.")
    elif replay.unlimited is None:
        lines.append("No slots could be given up without the slowest run ending later than it does today.")
    return lines
