"""`etlsched diff`"""

from __future__ import annotations

import csv
import re
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from ..core.errors import InputError
from ..etl.diff import Database, diff
from ..etl.diff.options import MEMORY_LIMIT, OnStep
from ..etl.extra import needing_extra
from ..etl.io.sources import Source, file_format
from ..report.wording import printable
from .output import print_json


def main(args: Namespace) -> None:
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that unfinished files are removed
    try:
        with redirect_stdout(sys.stderr), _progress() as progress:  # Airflow logs to standard output
            changes = diff(
                _source(args.old, args.old_conn, args),
                _source(args.new, args.new_conn, args),
                key=_names(args.key),
                out=args.out,
                ignore=_names(args.ignore or []),
                max_shrink=args.max_shrink,
                engine=args.engine,
                memory_limit=args.memory_limit or MEMORY_LIMIT,
                encoding=args.encoding,
                for_spreadsheet=args.for_spreadsheet,
                progress=progress,
            )
    finally:
        signal.signal(signal.SIGTERM, previous)
    if args.json:
        print_json(changes)
        return
    print(printable(f"{changes.summary()}: {args.out}"))
    for note in changes.column_notes():
        print(f"Note: {printable(note)}", file=sys.stderr)


def _source(text: str, conn_id: str | None, args: Namespace) -> Source:
    if not conn_id:
        if file_format(text) != "csv" or not (args.separator or args.skip or args.header):
            return text
        try:
            with needing_extra("diff"):
                from ..etl.io.csv.file import CsvFile
        except ModuleNotFoundError as missing:
            raise InputError(str(missing)) from None
        header = args.header and {"true": True, "false": False}.get(args.header.lower(), _names([args.header]))
        return CsvFile(text, separator=args.separator, skip=args.skip or 0, header=header)
    is_query = re.match(r"\s*(select\s|with\s|values\s|\(|--|/\*)", text, re.IGNORECASE)
    return Database(conn_id, sql=text) if is_query else Database(conn_id, table=text)


def _names(lists: list[str]) -> list[str]:
    """As a CSV row, so that a name with a comma can be quoted."""
    return [name for row in csv.reader(lists, skipinitialspace=True) for name in row if name]


@contextmanager
def _progress() -> Iterator[OnStep | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress as Display
    from rich.progress import SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    with Display(*columns, console=Console(stderr=True), transient=True) as display:
        task = display.add_task("Starting")
        yield lambda step: display.update(task, description=printable(step))
