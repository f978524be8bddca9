"""Batches kept on disk, in order. The file has no name, so not even a killed process leaves it behind."""

from __future__ import annotations

import os
import tempfile
import weakref
from collections import deque
from collections.abc import Iterator
from typing import IO

import pyarrow as pa

from .schemas import NO_COLUMNS, conform, widen


class Spool:
    def __init__(self, folder: str | None) -> None:
        self.schema = NO_COLUMNS
        self.rows_written = self.bytes_written = 0
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._places: deque[tuple[int, int]] = deque()  # length and offset

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        """All that it holds, in the widest schema seen."""
        return (conform(self._read(*place), self.schema) for place in self._places)

    def append(self, batch: pa.RecordBatch) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self.schema = widen(self.schema, batch.schema)
        offset = self._file.tell()
        with pa.ipc.new_stream(self._file, batch.schema) as writer:
            writer.write_batch(batch)
        self._file.flush()
        length = self._file.tell() - offset
        self._places.append((length, offset))
        self.rows_written += len(batch)
        self.bytes_written += length

    def pop(self) -> pa.RecordBatch:
        """The oldest batch, as it was appended."""
        batch = self._read(*self._places.popleft())
        if not self._places:
            self.clear()
        return batch

    def clear(self) -> None:
        self._places.clear()
        if self._file:
            self._file.close()
            self._file = None

    def _read(self, length: int, offset: int) -> pa.RecordBatch:
        assert self._file
        return pa.ipc.open_stream(os.pread(self._file.fileno(), length, offset)).read_next_batch()
