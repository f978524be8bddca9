"""Reading a Parquet file a batch at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pyarrow as pa

from ...core.errors import InputError
from .arrays import no_rows, workable
from .columns import require_column, require_distinct

BATCH_BYTES = 1 << 20
MAX_ROWS = 16_384  # sizes in the file are those of encoded values, which may be far smaller


def parquet_batches(
    path: str, columns: Sequence[str] | None = None, batch_bytes: int = BATCH_BYTES
) -> Iterator[pa.RecordBatch]:
    """At least one, so that a file without rows still tells its columns."""
    from pyarrow.parquet import ParquetFile

    try:
        # Opened here so that the path is never taken for a URL; buffered so that a row group is not read whole.
        with pa.OSFile(path) as source, ParquetFile(source, buffer_size=1 << 16, pre_buffer=False) as file:
            schema, facts = file.schema_arrow, file.metadata
            require_distinct(schema.names)
            names = [require_column(name, schema.names) for name in columns] if columns else schema.names
            yield workable(no_rows(pa.schema(map(schema.field, names))))
            size = sum(facts.row_group(number).total_byte_size for number in range(facts.num_row_groups))
            rows = max(1, min(batch_bytes * facts.num_rows // max(size, 1), MAX_ROWS))
            yield from map(workable, file.iter_batches(rows, columns=names, use_threads=False))
    except (InputError, pa.ArrowInvalid) as problem:
        raise InputError(f"{path}: {problem}") from None
