"""CSV into Parquet. Every value stays text, so that 007 is not 7 and no digit is lost."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from ...core.errors import InputError
from ..io.columns import listed
from ..io.csv.reader import CsvReader, is_blank
from .columns import check_names, folded
from .options import Options

ROW_GROUP_SIZE = 1 << 22  # characters


def csv_to_parquet(path: Path, label: str, options: Options, target: Path, compressed: bool) -> None:
    """An empty field is NULL, and "" is the empty string."""

    def names_the_key(names: Sequence[str]) -> bool:
        return set(map(folded, options.key)) <= set(map(folded, names))

    reader = CsvReader(str(path), label, encoding=options.encoding, recognise=names_the_key)
    header = reader.layout.names
    if not names_the_key(header):
        raise InputError(f"{label} has no header with {listed(options.key)}; its columns seem to be {listed(header)}")
    unused = {number for number, name in enumerate(header) if not name}  # a spreadsheet's stray separators
    for columns in reader.blocks() if unused else ():
        unused = {number for number in unused if not is_blank(columns[number]).false_count}
        if not unused:
            break
    names = {number: name or f"column{number + 1}" for number, name in enumerate(header) if number not in unused}
    check_names(names.values(), label)
    schema = pa.schema(dict.fromkeys(names.values(), pa.string()))
    compression = "snappy" if compressed else "none"
    with ParquetWriter(target, schema, compression=compression, use_dictionary=False, write_statistics=False) as writer:
        for columns in reader.blocks(ROW_GROUP_SIZE, quoted_empty_is_null=False):
            writer.write_batch(pa.RecordBatch.from_arrays([columns[number] for number in names], schema=schema))
