"""The Airflow task that we run in, if there is one. Nothing here imports Airflow."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..rows import in_a_task, report_rows

_AIRFLOW_SIGNALS = {"AirflowFailException", "AirflowSkipException"}

_thread = threading.local()


@contextmanager
def as_worker() -> Iterator[None]:
    """Marks this thread as a worker. A job nested in one must not report rows or save progress as the task."""
    before, _thread.is_worker = getattr(_thread, "is_worker", False), True
    try:
        yield
    finally:
        _thread.is_worker = before


def current_context() -> Any:
    if getattr(_thread, "is_worker", False) or not in_a_task():
        return None
    return sys.modules["airflow.sdk"].get_current_context()


def report_counts(rows_in: int, rows_out: int) -> None:
    if current_context():
        report_rows(rows_in, rows_out)


def is_airflow_signal(error: BaseException) -> bool:
    """Whether it tells Airflow to skip the task or not to retry it, and so must reach Airflow as it is."""
    return any(kind.__name__ in _AIRFLOW_SIGNALS for kind in type(error).__mro__)
