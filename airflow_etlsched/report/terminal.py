"""Tables and progress on a terminal."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from .wording import printable


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: Sequence[int] = (0,)) -> None:
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    if sys.stdout.isatty() and sum(widths) + 2 * len(widths) > Console().width:
        _print_folded(lines, left)
        return
    # Rich takes a millisecond a row, so it only gets the tables that are too wide.
    for number, line in enumerate(lines):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        print("  ".join(cell + gaps[n] if n in left else gaps[n] + cell for n, cell in enumerate(line)).rstrip())
        if not number:
            print("-" * (sum(widths) + 2 * len(widths) - 2))


def _print_folded(lines: list[list[str]], left: Sequence[int]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for number, name in enumerate(lines[0]):
        table.add_column(Text(name), justify="left" if number in left else "right", overflow="fold")
    for line in lines[1:]:
        table.add_row(*map(Text, line))
    Console().print(table)


def progress(transient: bool = False) -> Progress:
    """A transient one leaves nothing behind, and is silent unless on a terminal."""
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    console = Console(stderr=True)
    return Progress(*columns, console=console, transient=transient, disable=transient and not console.is_terminal)
