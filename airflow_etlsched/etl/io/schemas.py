"""A stream's columns may grow in number and widen in type as rows arrive. They never narrow or change in kind."""

from __future__ import annotations

import pyarrow as pa

from ...core.errors import InputError
from .types import is_text

NO_COLUMNS = pa.schema([])


def widen(known: pa.Schema, seen: pa.Schema) -> pa.Schema:
    """The narrowest schema that holds both."""
    if known.equals(seen, check_metadata=True):
        return known
    fields = {field.name: field for field in known}
    for field in seen:
        earlier = fields.get(field.name)
        if earlier is None or pa.types.is_null(earlier.type):
            fields[field.name] = field.with_nullable(True)
        else:
            fields[field.name] = earlier.with_type(common_type(field.name, earlier.type, field.type))
            if field.metadata and not earlier.metadata:
                fields[field.name] = fields[field.name].with_metadata(field.metadata)
    return pa.schema(fields.values())


def conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    if batch.schema.equals(schema):
        return batch
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    return pa.RecordBatch.from_arrays([_as_field(columns.get(f.name), f, len(batch)) for f in schema], schema=schema)


def kind_of(arrow_type: pa.DataType) -> str:
    """Values of one kind can be compared, and can share a column."""
    if pa.types.is_dictionary(arrow_type):
        return kind_of(arrow_type.value_type)
    if is_text(arrow_type):
        return "text"
    if pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type) or pa.types.is_decimal(arrow_type):
        return "number"
    if pa.types.is_timestamp(arrow_type):
        return "time with a zone" if arrow_type.tz else "time without a zone"
    if pa.types.is_duration(arrow_type):
        return str(arrow_type)  # with its unit
    return str(arrow_type).partition("<")[0].partition("[")[0].removeprefix("large_")


def _as_field(column: pa.Array | None, field: pa.Field, rows: int) -> pa.Array:
    if column is None or pa.types.is_null(column.type):
        return pa.nulls(rows, field.type)
    try:
        return column.cast(field.type)
    except pa.ArrowInvalid as problem:
        raise InputError(f"column {field.name!r} has both {column.type} and {field.type} values: {problem}") from None


def common_type(name: str, earlier: pa.DataType, later: pa.DataType) -> pa.DataType:
    if earlier == later or pa.types.is_null(later):
        return earlier
    if pa.types.is_null(earlier):
        return later
    both = [each.value_type if pa.types.is_dictionary(each) else each for each in (earlier, later)]
    loses_digits = any(map(pa.types.is_decimal, both)) and any(map(pa.types.is_floating, both))
    if kind_of(earlier) == kind_of(later) and not loses_digits:
        try:
            return _promote(*both)
        except pa.ArrowException:
            pass
    raise InputError(f"column {name!r} was {earlier} in earlier rows, and is now {later}")


def _promote(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    # Arrow would give an int64 only 18 digits.
    if pa.types.is_decimal(first) or pa.types.is_decimal(second):
        first, second = (pa.decimal128(20) if pa.types.is_integer(each) else each for each in (first, second))
    schemas = [pa.schema({"": each}) for each in (first, second)]
    return pa.unify_schemas(schemas, promote_options="permissive").types[0]
