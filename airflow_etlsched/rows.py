"""How a task tells the scheduler its row counts."""

from __future__ import annotations

import logging
import sys

from .core.errors import InputError
from .core.parsing import read_number

XCOM_KEY = "etlsched_rows"

log = logging.getLogger(__name__)


def in_a_task() -> bool:
    """Never imports Airflow, which takes seconds."""
    if (sdk := sys.modules.get("airflow.sdk")) is None:
        return False
    try:
        return bool(sdk.get_current_context())
    except RuntimeError:
        return False


def report_rows(rows_in: float | None = None, rows_out: float | None = None) -> None:
    """Call this in a task. It never raises: a count is not worth failing a task for."""
    try:
        from airflow.sdk import get_current_context

        counts = {name: read_number(str(n)) for name, n in (("in", rows_in), ("out", rows_out)) if n is not None}
        get_current_context()["ti"].xcom_push(key=XCOM_KEY, value=counts)
    except Exception as problem:
        log.warning("etlsched: row counts not reported: %s", problem, exc_info=not isinstance(problem, InputError))
