"""`etlsched export`"""

from __future__ import annotations

import sys
from argparse import Namespace
from datetime import UTC, datetime, timedelta

import msgspec

from ..core.errors import InputError
from ..core.parsing import read_duration
from ..report.terminal import progress
from ..report.wording import printable
from ..simulation.anonymize import anonymize
from ..simulation.files import ScenarioSpec
from .connect import airflow_session
from .output import output_path, write


def main(args: Namespace) -> None:
    path = output_path(args.out)
    spec = read_history(args.since)
    write(path, msgspec.json.encode(anonymize(spec) if args.anonymize else spec))
    print(printable(f"Wrote {len(spec.runs):,} runs of {len(spec.dags):,} DAGs to {path}"))


def read_history(since: str) -> ScenarioSpec:
    start = _moment(since)
    with airflow_session() as session, progress() as bar:
        from ..plugin.history.export.reading import export_history
        from ..plugin.settings import read_settings

        reading = bar.add_task("Reading runs", total=None)
        spec, notes = export_history(
            session, read_settings(), start, lambda done, total: bar.update(reading, completed=done, total=total)
        )
    for note in notes:
        print(f"Note: {printable(note)}", file=sys.stderr)
    return spec


def _moment(text: str) -> datetime:
    if text.strip().replace(".", "").isdigit():
        raise InputError(f"--since {text!r} needs a unit, as in 14d or 6h")
    try:
        moment = datetime.fromisoformat(text.strip().replace("Z", "+00:00"))
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    except ValueError:
        pass
    try:
        now = datetime.now(UTC)
        return now - timedelta(seconds=min(read_duration(text), now.timestamp()))
    except InputError:
        raise InputError(f"--since {text!r} is neither a duration such as 14d nor a date such as 2026-12-31") from None
