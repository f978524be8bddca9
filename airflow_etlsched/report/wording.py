"""Figures and names as people read them."""

from __future__ import annotations

import math
from datetime import UTC, datetime

from ..simulation.metrics import Metrics


def duration(seconds: float) -> str:
    if seconds == math.inf:
        return "never"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m {rest:02}s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours}h {minutes:02}m" if hours < 48 else f"{hours // 24}d {hours % 24}h"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


def moment(time: float | None, now: float) -> str:
    if time is None:
        return "not foreseeable"
    clock = datetime.fromtimestamp(time, UTC).strftime("%H:%M:%S UTC" if abs(time - now) < 43200 else "%b %d %H:%M UTC")
    return (
        f"in {duration(time - now)} ({clock})"
        if time >= now + 0.5
        else "now"
        if time > now - 0.5
        else f"{duration(now - time)} ago ({clock})"
    )


def change(before: float, after: float) -> str:
    if math.isclose(before, after, rel_tol=0.005):
        return "the same"
    if not before or not after:
        return "sooner" if after < before else "later"
    return f"{before / after:.2f}x sooner" if after < before else f"{after / before:.2f}x later"


def printable(text: object) -> str:
    """Names come from users' files, and must not drive the terminal."""
    shown = str(text)
    return shown if shown.isprintable() else "".join(each if each.isprintable() else repr(each)[1:-1] for each in shown)


def figures(metrics: Metrics) -> dict[str, str]:
    shown = {
        "mean turnaround": duration(metrics.mean_turnaround),
        "p95 turnaround": duration(metrics.p95_turnaround),
        "worst turnaround": duration(metrics.worst_turnaround),
        "SLR": f"{metrics.slr:.2f}",
        "makespan": duration(metrics.makespan),
        "utilisation": "no limit" if metrics.utilisation is None else f"{metrics.utilisation:.0%}",
    }
    if metrics.peak_memory:
        shown |= {"mean rows held": f"{metrics.mean_memory:,.0f}", "peak rows held": f"{metrics.peak_memory:,.0f}"}
    shown["gap fills"] = f"{metrics.gap_fills:,}"
    if metrics.deadlines:
        shown["deadlines met"] = f"{metrics.deadlines_met} of {metrics.deadlines}"
    return shown
