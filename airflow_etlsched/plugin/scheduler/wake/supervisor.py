"""A local worker is free as soon as its task's process has exited.

Airflow's supervisor looks for the exit whenever one of the task's sockets has news. If the last socket closes just
before the process can be reaped, it waits on no sockets for a whole `min_heartbeat_interval`, and keeps the worker.
"""

from __future__ import annotations

from typing import Any

from airflow.sdk.execution_time.supervisor import ActivitySubprocess

EXIT_POLL_SECONDS = 0.01


def notice_exits_promptly() -> None:
    """For the workers that are forked from this process afterwards."""
    stock = getattr(ActivitySubprocess, "_service_subprocess", None)
    if stock is None:
        return

    def service(self: Any, *args: Any, **kwargs: Any) -> Any:
        if "max_wait_time" in kwargs and not getattr(self, "_open_sockets", True):
            kwargs["max_wait_time"] = min(kwargs["max_wait_time"], EXIT_POLL_SECONDS)
        return stock(self, *args, **kwargs)

    ActivitySubprocess._service_subprocess = service  # type: ignore[method-assign]
