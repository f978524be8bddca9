"""What the runner asks of a step, and what it gives a step to work with."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa

if TYPE_CHECKING:
    from ..io.spool import Spool

Output: TypeAlias = pa.RecordBatch | Iterator[pa.RecordBatch] | None


class StepFailed(RuntimeError):
    """A step raised an error, which is this one's cause. No output was written."""

    def __init__(self, message: str, step: str = "") -> None:
        super().__init__(message)
        self.step = step


class FailedOnRow(Exception):
    """Says which row, for the message of `StepFailed`. Its cause is the user's own error."""


class Stopped(Exception):
    """Unwinds a step after something else has failed."""


@dataclass(eq=False)
class RunContext:
    batch_bytes: int
    queue_bytes: int
    blocking_bytes: int
    spill_folder: str | None
    cleanup: ExitStack = field(default_factory=ExitStack)  # closed when the run ends, however it ends
    transactions: dict[object, Any] = field(default_factory=dict)  # by connection, so that sinks share them
    stopped: bool = False
    _interrupts: list[Callable[[], object]] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def stop(self) -> None:
        self.stopped = True
        with self._lock:
            for interrupt in self._interrupts:
                interrupt()

    @contextmanager
    def on_stop(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Calls `interrupt` if the run stops meanwhile, for work that cannot poll `stopped`."""
        self._interrupts.append(interrupt)
        try:
            yield
        finally:
            with self._lock:
                self._interrupts.remove(interrupt)


class Step:
    """A node of the pipeline's graph. This base class passes its input on unchanged."""

    name = ""
    inputs: Sequence[Step] = ()
    blocking = False
    same_thread = False  # it uses something that the caller opened, and that other threads may not

    def open(self, run: RunContext) -> None:
        """Called before any row moves. A pipeline may run again, so all state starts here."""
        self.run = run

    def process(self, batch: pa.RecordBatch, first_row: int) -> Output:
        return batch


class Origin(Step):
    """Where a subflow's rows come from: a source, or a blocking step once its input is complete."""

    def produce(self, inputs: Sequence[Spool]) -> Iterator[pa.RecordBatch]:
        raise NotImplementedError


class Sink(Step):
    """A step that writes rows. Its output stays hidden until every step has finished and every sink has prepared."""

    def prepare(self) -> None:
        """Do all that can still fail."""

    def commit(self) -> None:
        """Commit a transaction. The database may refuse, so this comes before any file is published."""

    def publish(self) -> None:
        """Put the output in place."""
