"""The queue on each edge of the graph, and the meter that adds them all up."""

from __future__ import annotations

import threading
from collections import deque
from time import perf_counter

import pyarrow as pa

from ..io.spool import Spool
from .step import RunContext


class Meter:
    """Bytes queued in memory: now, at most, and summed over time."""

    def __init__(self) -> None:
        self.bytes = self.peak = 0
        self._byte_seconds = 0.0
        self._since = perf_counter()
        self._lock = threading.Lock()

    def add(self, change: int) -> None:
        with self._lock:
            now = perf_counter()
            self._byte_seconds += self.bytes * (now - self._since)
            self._since = now
            self.bytes += change
            self.peak = max(self.peak, self.bytes)

    def byte_seconds(self) -> float:
        self.add(0)
        return self._byte_seconds


class BatchQueue:
    """First in, first out. Its older batches may be on disk, where they do not count against its bound.

    A queue `between_subflows` has no reader until its writer has finished, so it keeps everything on disk.
    """

    def __init__(self, run: RunContext, meters: list[Meter], between_subflows: bool) -> None:
        self.rows = self.bytes = self.peak_bytes = 0
        self.closed = False
        self.spool = Spool(run.spill_folder)
        self.entry_times: deque[float] = deque()  # when each batch's rows entered the subflow
        self.between_subflows = between_subflows
        self._batches: deque[tuple[pa.RecordBatch, int]] = deque()
        self._full_above = run.queue_bytes - run.batch_bytes
        self._lent = 0
        self._meters = meters

    def __len__(self) -> int:
        return len(self.entry_times)

    @property
    def has_room(self) -> bool:
        return self.bytes <= self._full_above

    @property
    def exhausted(self) -> bool:
        return self.closed and not self.entry_times

    def put(self, batch: pa.RecordBatch, size: int, entered: float) -> None:
        self.rows += len(batch)
        self.entry_times.append(entered)
        if self.between_subflows:
            self.spool.append(batch)
        else:
            self._batches.append((batch, size))
            self._count(size)

    def get(self) -> tuple[pa.RecordBatch, int, float]:
        """The batch counts as queued until `release`, because it is in memory while a step works on it."""
        if self.spool:
            batch = self.spool.pop()
            size = batch.nbytes
        else:
            batch, size = self._batches.popleft()
            self._lent = size
        self.rows -= len(batch)
        return batch, size, self.entry_times.popleft()

    def release(self) -> None:
        if self._lent:
            self._count(-self._lent)
            self._lent = 0

    def spill(self) -> None:
        while self._batches:
            batch, size = self._batches.popleft()
            self.spool.append(batch)
            self._count(-size)

    def clear(self) -> None:
        self._batches.clear()
        self.entry_times.clear()
        self.spool.clear()

    def _count(self, change: int) -> None:
        self.bytes += change
        self.peak_bytes = max(self.peak_bytes, self.bytes)
        for meter in self._meters:
            meter.add(change)
