"""Reading a Parquet file or folder a batch at a time, and writing one."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ...core.errors import InputError
from .arrays import no_rows, workable
from .columns import require_column, require_distinct
from .schemas import conform, widen
from .storage import data_files
from .text import as_text
from .types import UNTYPED

BATCH_BYTES = 1 << 20
MAX_ROWS = 16_384  # sizes in the file are those of encoded values, which may be far smaller
ROW_GROUP_BYTES = 16 << 20


def parquet_batches(
    path: str, columns: Sequence[str] | None = None, batch_bytes: int = BATCH_BYTES
) -> Iterator[pa.RecordBatch]:
    """All in one schema. The first has no rows, so that a file without any still tells its columns."""
    files = [(file, dict(partition)) for partition, files in data_files(Path(path), path).items() for file in files]
    try:
        schemas = [next(_file_batches(file, partition, None, batch_bytes)).schema for file, partition in files]
        schema = reduce(widen, schemas)
        if columns:
            schema = pa.schema(schema.field(require_column(name, schema.names)) for name in columns)
        yield no_rows(schema)
        for file, partition in files:
            for batch in filter(len, _file_batches(file, partition, schema.names, batch_bytes)):
                yield conform(batch, schema)
    except (InputError, pa.ArrowInvalid) as problem:
        raise InputError(f"{path}: {problem}") from None


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    """Opened here so that the path is never taken for a URL, and buffered so that a row group is not read whole.

    In nanoseconds, Spark's INT96 timestamps would wrap around outside the years 1677 to 2262.
    """
    with (
        pa.OSFile(str(path)) as source,
        pq.ParquetFile(source, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us") as file,
    ):
        yield file


def _file_batches(
    path: Path, partition: dict[str, str | None], wanted: Sequence[str] | None, batch_bytes: int
) -> Iterator[pa.RecordBatch]:
    with _opened(path) as file:
        schema, facts = file.schema_arrow, file.metadata
        require_distinct(schema.names)
        names = [name for name in schema.names if wanted is None or name in wanted]
        intervals = [column.path for column in file.schema if column.converted_type == "INTERVAL"]
        if nested := set(intervals) - set(schema.names):
            raise InputError(f"column {min(nested)!r} is an interval inside a nested value, which cannot be read")

        def completed(batch: pa.RecordBatch) -> pa.RecordBatch:
            for name in set(intervals) & set(names):
                batch = batch.set_column(batch.schema.get_field_index(name), name, _intervals(batch.column(name)))
            batch = workable(batch) if names else batch
            for name, value in partition.items():
                if name not in schema.names:
                    field = pa.field(name, pa.string(), metadata=UNTYPED)
                    batch = batch.append_column(field, pa.repeat(pa.scalar(value, pa.string()), len(batch)))
            return batch

        yield completed(no_rows(pa.schema(map(schema.field, names))))
        size = sum(facts.row_group(number).total_byte_size for number in range(facts.num_row_groups))
        rows = max(1, min(batch_bytes * facts.num_rows // max(size, 1), MAX_ROWS))
        yield from map(completed, file.iter_batches(rows, columns=names, use_threads=False))


def _intervals(column: pa.Array) -> pa.Array:
    """Arrow gives Parquet's intervals as their bytes: months, days and milliseconds."""
    parts = (value and struct.unpack("<III", value) for value in column.to_pylist())
    return as_text(pa.array([each and (*each[:2], each[2] * 10**6) for each in parts], pa.month_day_nano_interval()))


class ParquetWriter:
    """Gathers batches, because readers are slow on small row groups."""

    def __init__(self, path: str, schema: pa.Schema, group_bytes: int = ROW_GROUP_BYTES, **options: object) -> None:
        self._schema = pa.schema(field.remove_metadata() for field in schema)
        self._writer = pq.ParquetWriter(path, self._schema, **options)
        self._group: list[pa.RecordBatch] = []
        self._bytes, self._group_bytes = 0, group_bytes

    def write(self, batch: pa.RecordBatch) -> None:
        self._group.append(batch)
        self._bytes += batch.nbytes
        if self._bytes >= self._group_bytes:
            self._flush()

    def close(self) -> None:
        try:
            self._flush()
        finally:
            self._writer.close()

    def _flush(self) -> None:
        group, self._group, self._bytes = self._group, [], 0
        if any(map(len, group)):
            self._writer.write_table(pa.Table.from_batches(group, self._schema))
