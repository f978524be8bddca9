"""`[etlsched] attach = true`: the mix-in, added to whichever executors a scheduler has loaded.

Every Airflow process that loads plugins imports this, so it imports next to nothing.
"""

from __future__ import annotations

import logging
import sys
from functools import cache
from typing import Any

from airflow.configuration import conf
from airflow.listeners import hookimpl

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


def listeners() -> list[Any]:
    """None unless asked for, so that installing the package changes nothing."""
    try:
        return [sys.modules[__name__]] if is_attached() else []
    except InputError as problem:
        if SCHEDULER_MODULE in sys.modules:
            log.error("etlsched: %s; not attached", problem)
        return []


@hookimpl
def on_starting(component: Any) -> None:
    """A scheduler's job is made before its executors are. Other components have no scheduler to run."""
    if module := sys.modules.get(SCHEDULER_MODULE):
        _attach_at_start(module.SchedulerJobRunner)


@cache
def _attach_at_start(runner_class: Any) -> None:
    stock = runner_class._execute

    def execute(runner: Any) -> Any:
        try:
            _mix_into(runner.executors)
        except Exception:
            log.exception("etlsched: could not attach; stock ordering applies")
        return stock(runner)

    runner_class._execute = execute


def _mix_into(executors: list[Any]) -> None:
    from .planning import Planning

    for executor in executors:
        if not isinstance(executor, Planning):
            stock = type(executor)
            # Airflow names metrics and loggers after the class.
            executor.__class__ = type(stock.__name__, (Planning, stock), {"__module__": stock.__module__})
            log.info("etlsched: attached to %s", stock.__name__)
