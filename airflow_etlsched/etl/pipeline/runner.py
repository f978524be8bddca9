"""One run of a pipeline: cut it into subflows, run those that are independent side by side, then commit."""

from __future__ import annotations

import logging
import threading
from collections.abc import Mapping, Sequence
from queue import SimpleQueue
from time import perf_counter

from ...core.model.analysis import subflows
from ...core.model.dag import Dag, Task
from ..task import as_worker
from .operators import Operator
from .policies import policy_for
from .queues import BatchQueue, Meter
from .report import MB, RunReport, StepReport
from .step import RunContext, Sink, Step
from .subflow import SubflowRunner

LOG_EVERY = 30.0  # seconds
GRACE_SECONDS = 5.0  # for other subflows to end the row that they are on, after a failure

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, steps: Sequence[Step], run: RunContext, policy: str, objectives: Mapping[str, float]) -> None:
        self._run = run
        self._meter = Meter()
        self._operators = {step.name: Operator(step, position) for position, step in enumerate(steps)}
        tasks = [Task(s.name, "", {"": 0.0}, [each.name for each in s.inputs], blocking=s.blocking) for s in steps]
        parts = [[self._operators[task.task_id] for task in part.tasks] for part in subflows(Dag("pipeline", tasks))]
        meters = [self._connect(members) for members in parts]
        self._subflows = [
            SubflowRunner(members, policy_for(policy, members, meter, objectives))
            for members, meter in zip(parts, meters, strict=True)
        ]
        self._began = self._logged = perf_counter()

    def _connect(self, members: list[Operator]) -> Meter:
        """Put a queue on each edge that leads to one of a subflow's steps."""
        meter = Meter()
        for operator in members:
            for step in operator.step.inputs:
                producer = self._operators[step.name]
                queue = BatchQueue(self._run, [self._meter, meter], between_subflows=producer not in members)
                self._run.cleanup.callback(queue.clear)
                operator.inlets.append(queue)
                producer.outlets.append(queue)
                producer.consumers.append(operator)
        return meter

    def execute(self, parallel: int) -> RunReport:
        operators = self._operators.values()
        with self._run.cleanup, as_worker():
            for operator in operators:
                with operator.working():
                    operator.step.open(self._run)
            self._run_subflows(parallel)
            sinks = [(operator, operator.step) for operator in operators if isinstance(operator.step, Sink)]
            for phase in ("prepare", "commit", "publish"):
                for operator, sink in sinks:
                    with operator.working():
                        getattr(sink, phase)()
        report = self.report()
        log.info("etlsched: pipeline finished\n%s", report)
        return report

    def _run_subflows(self, parallel: int) -> None:
        """A subflow runs in the caller's thread if it must, or if nothing else could run meanwhile."""
        waiting = list(self._subflows)
        threads: dict[SubflowRunner, threading.Thread] = {}
        ended: SimpleQueue[SubflowRunner] = SimpleQueue()
        failures: list[BaseException] = []

        def in_thread(subflow: SubflowRunner) -> None:
            try:
                with as_worker():
                    subflow.run(self._run, self._log_progress)
            except BaseException as error:
                failures.append(error)
                self._run.stop()
            finally:
                ended.put(subflow)

        try:
            while (waiting or threads) and not failures:
                ready = [subflow for subflow in waiting if subflow.can_start][: parallel - len(threads)]
                alone = not threads and len(ready) == 1
                here = next((subflow for subflow in ready if subflow.same_thread or alone), None)
                for subflow in ready:
                    if subflow is not here and not subflow.same_thread:
                        waiting.remove(subflow)
                        threads[subflow] = threading.Thread(target=in_thread, args=[subflow], daemon=True)
                        threads[subflow].start()
                if here:
                    waiting.remove(here)
                    here.run(self._run, self._log_progress)
                else:
                    threads.pop(ended.get()).join()
        except BaseException as error:
            # Whatever failed first is the cause, but Ctrl-C is never swallowed.
            failures.insert(len(failures) if isinstance(error, Exception) else 0, error)
        if failures:
            self._run.stop()
            give_up = perf_counter() + GRACE_SECONDS
            for thread in threads.values():
                thread.join(max(give_up - perf_counter(), 0))
            raise failures[0]

    def _log_progress(self) -> None:
        if perf_counter() - self._logged > LOG_EVERY:
            self._logged = perf_counter()
            log.info("etlsched: pipeline so far\n%s", self.report())

    def report(self) -> RunReport:
        steps = {}
        for number, subflow in enumerate(self._subflows, 1):
            for each in subflow.operators:
                queued = sum(queue.peak_bytes for queue in each.inlets) / MB
                measured = each.rows_in, each.rows_out, each.seconds, queued
                steps[each.step.name] = StepReport(each.step.name, number, subflow.policy.name, *measured)
        operators, seconds = self._operators.values(), perf_counter() - self._began
        return RunReport(
            steps,
            rows_in=sum(operator.rows_out for operator in operators if not operator.inlets),
            rows_out=sum(operator.rows_in for operator in operators if operator.is_sink),
            seconds=seconds,
            mean_queued_mb=self._meter.byte_seconds() / seconds / MB,
            peak_queued_mb=self._meter.peak / MB,
            spilled_mb=sum(queue.spool.bytes_written for operator in operators for queue in operator.inlets) / MB,
        )
