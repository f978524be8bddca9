"""The mix-in. It never changes how an executor runs a task, only which tasks Airflow hands it."""

from __future__ import annotations

import logging
from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow.executors.base_executor import BaseExecutor
from airflow.executors.executor_utils import ExecutorName

if TYPE_CHECKING:
    from ..scheduler.controller import Controller

log = logging.getLogger(__name__)


class Planning(BaseExecutor):
    @cached_property
    def _controller(self) -> Controller | None:
        # Imported here: workers and the API server load executor classes too, and never plan.
        try:
            from ..compat import unsupported

            if problem := unsupported():
                log.error("etlsched: %s; stock ordering applies", problem)
                return None
            from ..scheduler.controller import shared_controller

            return shared_controller()
        except Exception:
            log.exception("etlsched: could not start; stock ordering applies")
            return None

    def start(self) -> None:
        if self.name and not self.name.alias:
            # Airflow finds a task's executor by class name too, but pre-assigns Celery's task id only by alias or path.
            class_name = self.name.module_path.rpartition(".")[2]
            self.name = ExecutorName(self.name.module_path, class_name, self.name.team_name)
        if self._controller and self._controller.settings.mode == "on":
            _act_on_events()  # before local workers are forked
        super().start()  # type: ignore[no-untyped-call]
        if self._controller:
            self._controller.warm_up()

    @property
    def slots_available(self) -> int:
        if self._controller:
            from ..scheduler.gate import executors_at_planning_point

            try:
                if executors := executors_at_planning_point():
                    self._controller.before_admission(executors)
            except Exception:
                log.exception("etlsched: stock ordering for this loop")
        return int(super().slots_available)

    def queue_workload(self, workload: Any, session: Any) -> None:
        super().queue_workload(workload, session=session)
        if self._controller and (task_instance := getattr(workload, "ti", None)):
            self._controller.on_queued(task_instance.id)

    def heartbeat(self) -> None:
        super().heartbeat()
        if self._controller:
            self._controller.after_loop(self)


def _act_on_events() -> None:
    try:
        from ..scheduler.gate import starting_scheduler
        from ..scheduler.wake.hooks import hook_into

        if runner := starting_scheduler():
            hook_into(runner)
    except Exception:
        log.exception("etlsched: could not follow events; stock timing applies")
