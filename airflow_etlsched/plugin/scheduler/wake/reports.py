"""Executors' reports that a task's process has ended. A report follows the task's new state, and frees its worker."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from multiprocessing.connection import wait
from typing import Any

from airflow.executors.local_executor import LocalExecutor

from ... import compat

SHORTEST_PAUSE = 0.02
PAUSE_PER_SYNC = 10  # times as long as asking an executor took
GIVE_UP_AFTER = 600.0  # a revoked task, or one whose worker was lost, is never reported
CELERY_MODULE = "airflow.providers.celery.executors.celery_executor"


class Reports:
    def __init__(self, executors: Sequence[Any]) -> None:
        self._executors = executors
        self._unreported: dict[Any, tuple[Any, Any]] = {}  # by task instance: its executor, and its key there
        self._overdue: dict[Any, float] = {}  # those that the database shows to have ended, and since when
        self._next_sync = 0.0

    @cached_property
    def _pipes(self) -> dict[Any, Any]:
        """Local workers report through a pipe, so their reports need no polling."""
        local: list[Any] = [executor for executor in self._executors if isinstance(executor, LocalExecutor)]
        return {executor.result_queue._reader: executor for executor in local}

    @property
    def occupied(self) -> int:
        return sum(executor.slots_occupied for executor in self._executors)

    @property
    def is_full(self) -> bool:
        return self.occupied >= compat.parallelism() or any(
            executor.slots_occupied >= executor.parallelism for executor in self._executors
        )

    def expect(self, executor: Any, task_instance: Any) -> None:
        self._unreported[task_instance.id] = executor, _key(executor, task_instance)
        self._overdue.pop(task_instance.id, None)

    def note_ended(self, row_ids: Iterable[Any]) -> None:
        now = time.monotonic()
        for row_id in self._unreported.keys() & row_ids:
            self._overdue[row_id], self._next_sync = now, now + SHORTEST_PAUSE
            executor, key = self._unreported[row_id]
            if _is_celery(executor):
                # Its share of `parallelism` is free, as its pool slot is. Celery's workers have a limit of their own,
                # and the executor follows the task to its report all the same.
                executor.running.discard(key)
        for row_id in [row_id for row_id, since in self._overdue.items() if now > since + GIVE_UP_AFTER]:
            del self._overdue[row_id], self._unreported[row_id]

    def note_received(self, executor: Any) -> None:
        """To be called before Airflow empties the executor's buffer."""
        ended = {key for key, (state, _) in executor.event_buffer.items() if state in ("success", "failed")}
        if ended:
            for row_id in [row_id for row_id, (_, key) in self._unreported.items() if key in ended]:
                del self._unreported[row_id]
                self._overdue.pop(row_id, None)

    def is_pending(self, task_instance: Any) -> bool:
        """Airflow fails a task that has been scheduled again by the time it reads the report on its last start."""
        return task_instance.id in self._unreported or any(
            executor.has_task(task_instance) or _key(executor, task_instance) in executor.event_buffer
            for executor in self._executors
        )

    def wait(self, seconds: float) -> list[Any]:
        """Sleep at most this long. Returns the executors that may have something to report."""
        polled = [self._unreported[row_id][0] for row_id in self._overdue]
        polled = [executor for executor in set(polled) if not isinstance(executor, LocalExecutor)]
        due = self._next_sync if polled else math.inf
        seconds = max(0.0, min(seconds, due - time.monotonic()))
        if self._pipes:
            ready = [self._pipes[pipe] for pipe in wait(list(self._pipes), seconds)]
        else:
            ready = []
            time.sleep(seconds)
        return ready + polled if time.monotonic() >= due else ready

    def collect(self, executors: Sequence[Any]) -> bool:
        """Whether anything was reported."""
        if not executors:
            return False
        started, buffered = time.monotonic(), sum(len(executor.event_buffer) for executor in executors)
        for executor in executors:
            executor.sync()
        now = time.monotonic()
        waited = now - max(self._overdue.values(), default=now)
        self._next_sync = now + max(SHORTEST_PAUSE, waited / 4, PAUSE_PER_SYNC * (now - started))
        return sum(len(executor.event_buffer) for executor in executors) > buffered


def _is_celery(executor: Any) -> bool:
    return any(base.__module__ == CELERY_MODULE for base in type(executor).__mro__)


def _key(executor: Any, task_instance: Any) -> Any:
    return executor.get_task_key(task_instance) if hasattr(executor, "get_task_key") else task_instance.key
