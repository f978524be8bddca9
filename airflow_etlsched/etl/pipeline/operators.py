"""A step during a run: its queues, its unfinished output, and its measurements."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

import pyarrow as pa

from ...core.errors import InputError
from ..io.schemas import NO_COLUMNS, conform, widen
from ..task import is_airflow_signal
from .queues import BatchQueue
from .step import FailedOnRow, Origin, Output, Sink, Step, StepFailed, Stopped


class Operator:
    def __init__(self, step: Step, position: int) -> None:
        self.step, self.position = step, position
        self.inlets: list[BatchQueue] = []
        self.outlets: list[BatchQueue] = []
        self.consumers: list[Operator] = []
        self.finished = False
        self.rows_in = self.rows_out = self.bytes_in = self.bytes_out = 0
        self.seconds = 0.0
        self.entered = 0.0  # when the rows in hand entered the subflow
        self.is_origin, self.is_sink = isinstance(step, Origin), isinstance(step, Sink)
        self._started = not self.is_origin
        self._schema = NO_COLUMNS
        self._making: Iterator[pa.RecordBatch] | None = None
        self._made: deque[tuple[pa.RecordBatch, int]] = deque()

    @property
    def inlet(self) -> BatchQueue | None:
        """Inputs are read one after another, so the order of rows does not depend on the policy."""
        return next((queue for queue in self.inlets if not queue.exhausted), None)

    @property
    def busy(self) -> bool:
        return bool(self._made) or self._making is not None or not self._started

    @property
    def ready(self) -> bool:
        return (self.busy or bool(self.inlet)) and all(queue.has_room for queue in self.outlets)

    @property
    def waiting_rows(self) -> int:
        """The rows in its input queue. An origin has none: its rows are not in memory until it reads them."""
        if self.is_origin:
            return 0
        return (inlet.rows if (inlet := self.inlet) else 0) + self.busy

    @property
    def waiting_since(self) -> float:
        """When its next rows entered the subflow; infinity if they have not been read yet."""
        if self.busy:
            return self.entered if self._made or not self.is_origin else float("inf")
        return inlet.entry_times[0] if (inlet := self.inlet) and not inlet.between_subflows else float("inf")

    def advance(self) -> None:
        """Put out at most one batch."""
        with self.working():
            if not self._made:
                self._make()
            if self._made:
                batch, size = self._made.popleft()
                for queue in self.outlets:
                    queue.put(batch, size, self.entered)
        if not self.busy:
            for queue in self.inlets:
                queue.release()

    def finish_if_done(self) -> None:
        if not self.finished and not self.busy and self.inlet is None:
            self.finished = True
            for queue in self.outlets:
                queue.closed = True

    def close(self) -> None:
        """Lets a step that was cut short close its file or cursor, in the thread that opened it."""
        making, self._making = self._making, None
        if making is not None and hasattr(making, "close"):
            making.close()

    @contextmanager
    def working(self) -> Iterator[None]:
        """Times the block, and turns any error into a `StepFailed` that names the step."""
        began = perf_counter()
        try:
            yield
        except Stopped:
            raise
        except Exception as error:
            raise self._named(error)  # noqa: B904
        finally:
            self.seconds += perf_counter() - began

    def _named(self, error: BaseException) -> BaseException:
        where = ""
        if isinstance(error, FailedOnRow) and error.__cause__:
            where, error = f" on {error}", error.__cause__
        if is_airflow_signal(error):
            return error
        what = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        failure = StepFailed(f"step {self.step.name!r} failed{where}: {what}", self.step.name)
        failure.__cause__ = error
        return failure

    def _make(self) -> None:
        if self._making is None:
            output = self._take() if self._started else self._start()
            if not isinstance(output, Iterator):
                return self._keep(output)
            self._making = output
        if (batch := next(self._making, None)) is None:
            self._making = None
            if self.is_origin:
                for queue in self.inlets:
                    queue.clear()
        elif self.is_origin:
            self.entered = perf_counter()
        self._keep(batch)

    def _start(self) -> Iterator[pa.RecordBatch]:
        assert isinstance(self.step, Origin)
        self._started = True
        self.rows_in = sum(queue.rows for queue in self.inlets)
        return self.step.produce([queue.spool for queue in self.inlets])

    def _take(self) -> Output:
        inlet = self.inlet
        assert inlet
        batch, size, entered = inlet.get()
        self.entered = perf_counter() if inlet.between_subflows else entered
        first_row = self.rows_in + 1
        self.rows_in += len(batch)
        self.bytes_in += size
        if self.is_sink:
            self.rows_out = self.rows_in
        return self.step.process(batch, first_row) if len(batch) or self.is_sink else self._on_no_rows(batch)

    def _on_no_rows(self, batch: pa.RecordBatch) -> Output:
        """An input without rows may not know all of its columns, which must not fail a run on a quiet day."""
        try:
            output = self.step.process(batch, self.rows_in + 1)
            return iter(list(output)) if isinstance(output, Iterator) else output
        except InputError:
            return None

    def _keep(self, batch: pa.RecordBatch | None) -> None:
        """An empty batch is passed on only if it tells something new about the columns."""
        if batch is None:
            return
        try:
            known, self._schema = self._schema, widen(self._schema, batch.schema)
            batch = conform(batch, self._schema)
        except InputError as problem:
            raise InputError(f"after {self.rows_out:,} rows of output, {problem}") from None
        if len(batch) or not known.equals(self._schema):
            self.rows_out += len(batch)
            if not self.inlets:
                self.rows_in = self.rows_out
            self._split(batch)

    def _split(self, batch: pa.RecordBatch) -> None:
        size, limit = batch.nbytes, self.step.run.batch_bytes
        if size <= limit or len(batch) <= 1:
            self._made.append((batch, size))
            self.bytes_out += size
            return
        rows = -(-len(batch) // (size // limit + 1))
        for start in range(0, len(batch), rows):
            self._split(batch.slice(start, rows))
