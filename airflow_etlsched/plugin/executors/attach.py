"""`[etlsched] attach = true`: the mix-in, added to whichever executors a scheduler has loaded.

Every Airflow process that loads plugins imports this, so it imports next to nothing.
"""

from __future__ import annotations

import logging
import sys
from functools import cache
from typing import Any

from airflow.configuration import conf

from ...core.errors import InputError

SCHEDULER_MODULE = "airflow.jobs.scheduler_job_runner"

log = logging.getLogger(__name__)


def is_attached() -> bool:
    text = (conf.get("etlsched", "attach", fallback="") or "false").strip()
    if text.lower() in ("true", "t", "1", "on", "yes"):
        return True
    if text.lower() in ("false", "f", "0", "off", "no"):
        return False
    raise InputError(f"[etlsched] attach: {text!r} is not true or false")


def attach_if_asked() -> None:
    """Does nothing otherwise, so that installing the package changes nothing."""
    try:
        if is_attached():
            _wrap_loader()
    except InputError as problem:
        if SCHEDULER_MODULE in sys.modules:
            log.error("etlsched: %s; not attached", problem)
    except Exception:  # or Airflow would drop the whole plugin
        log.exception("etlsched: could not attach; stock ordering applies")


@cache
def _wrap_loader() -> None:
    """Only a scheduler calls `init_executors`, and making its job has loaded the plugins by then.

    A listener will not do: while there is one, Airflow refuses any DAG with `end_from_trigger=True`.
    """
    from airflow.executors.executor_loader import ExecutorLoader

    stock = ExecutorLoader.init_executors

    def init_executors() -> list[Any]:
        executors = stock()
        try:
            _mix_into(executors)
        except Exception:
            log.exception("etlsched: could not attach; stock ordering applies")
        return executors

    ExecutorLoader.init_executors = staticmethod(init_executors)  # type: ignore[method-assign]


def _mix_into(executors: list[Any]) -> None:
    from .planning import Planning

    for executor in executors:
        if not isinstance(executor, Planning):
            stock = type(executor)
            # Airflow names metrics and loggers after the class.
            executor.__class__ = type(stock.__name__, (Planning, stock), {"__module__": stock.__module__})
            log.info("etlsched: attached to %s", stock.__name__)
