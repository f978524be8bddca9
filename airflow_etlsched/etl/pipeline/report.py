"""What was measured in a run."""

from __future__ import annotations

from dataclasses import dataclass

MB = 1 << 20


@dataclass(frozen=True)
class StepReport:
    name: str
    subflow: int
    policy: str
    rows_in: int
    rows_out: int
    seconds: float
    peak_queued_mb: float  # in its input queues

    @property
    def selectivity(self) -> float | None:
        return self.rows_out / self.rows_in if self.rows_in else None

    @property
    def rows_per_second(self) -> float:
        return self.rows_in / self.seconds if self.seconds else 0.0


@dataclass(frozen=True)
class RunReport:
    steps: dict[str, StepReport]
    rows_in: int  # from all sources
    rows_out: int  # into all sinks
    seconds: float
    mean_queued_mb: float
    peak_queued_mb: float
    spilled_mb: float  # by queues; DuckDB's own spilling is not counted

    def __str__(self) -> str:
        table = [["step", "subflow", "policy", "rows in", "rows out", "selectivity", "rows/s", "seconds", "queued MB"]]
        for step in self.steps.values():
            selectivity = "" if step.selectivity is None else f"{step.selectivity:.3f}"
            counts = [f"{step.rows_in:,}", f"{step.rows_out:,}", selectivity, f"{step.rows_per_second:,.0f}"]
            costs = [f"{step.seconds:.2f}", f"{step.peak_queued_mb:.1f}"]
            table.append([step.name, str(step.subflow), step.policy, *counts, *costs])
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in table]
        total = (
            f"{self.rows_in:,} rows in and {self.rows_out:,} out in {self.seconds:.2f} s; queued "
            f"{self.mean_queued_mb:.1f} MB on average and {self.peak_queued_mb:.1f} MB at most"
        )
        return "\n".join([*lines, total])
