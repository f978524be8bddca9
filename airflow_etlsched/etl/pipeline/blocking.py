"""Sort, join and aggregate: each hands its whole input to DuckDB, which spills to disk past its memory limit.

Columns go by position in the SQL, so no name or value of the user's is ever part of it. Row numbers break every tie,
so the order of the output depends on the input alone.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa

from ...core.errors import InputError
from ...estimates.hints import shown
from ..arrays import no_rows
from ..column_types import MAX_DIGITS, UNTYPED
from ..extra import needing_extra
from ..fields import find_field, listed, require_distinct, require_field
from .expressions import TYPES_ADVICE
from .schemas import conform, kind_of
from .spool import Spool
from .step import Origin

JOINS = {"inner": "INNER", "left": "LEFT", "right": "RIGHT", "full": "FULL", "semi": "SEMI", "anti": "ANTI"}
AGGREGATES = {
    "count": "count({value})",
    "count_distinct": "count(DISTINCT {value})",
    "sum": "sum({value})",
    "mean": "avg({value})",
    "median": "median({value}::DOUBLE)",
    "min": "arg_min({value}, {order}) FILTER ({value} IS NOT NULL)",
    "max": "arg_max({value}, {order}) FILTER ({value} IS NOT NULL)",
    "first": "arg_min({value}, n)",
    "last": "arg_max({value}, n)",
}
_NEED_NUMBERS = ("sum", "mean", "median")
_KEEP_TYPE = ("min", "max", "first", "last")
_NUMBER = r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*"


class Table:
    """One input, as DuckDB reads it. An input that had no rows may not know its columns: it gets those asked for."""

    def __init__(self, alias: str, spool: Spool, needed: Sequence[str]) -> None:
        self.alias = alias
        self._spool = spool
        self.columns = spool.schema if spool.schema.names else pa.schema({name: pa.null() for name in needed})
        self.row_bytes = spool.bytes_written / max(spool.rows_written, 1)
        self.source = f"(SELECT *, row_number() OVER () AS n FROM {alias}_input) AS {alias}"

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """DuckDB reads this a batch at a time, where it would let an Arrow scanner read ahead without bound."""
        plain = pa.schema(field.with_type(_for_duckdb(field)) for field in self.columns)
        names = [f"c{position}" for position in range(len(plain))]
        batches = (conform(batch, plain).rename_columns(names) for batch in self._spool)
        schema = pa.schema(zip(names, plain.types, strict=True))
        return pa.RecordBatchReader.from_batches(schema, batches).__arrow_c_stream__()

    def field(self, name: str) -> pa.Field:
        return self.columns.field(require_field(name, self.columns.names))

    def value(self, name: str) -> str:
        return f"{self.alias}.c{self.columns.get_field_index(self.field(name).name)}"

    def order(self, name: str) -> list[str]:
        """In a CSV column of undeclared type, numbers come first and by value: 9 before 10."""
        value = self.value(name)
        if self.field(name).metadata != UNTYPED:
            return [value]
        return [f"CASE WHEN regexp_full_match({value}, '{_NUMBER}') THEN try_cast({value} AS DOUBLE) END", value]


def _for_duckdb(field: pa.Field) -> pa.DataType:
    if pa.types.is_dictionary(field.type):
        return field.type.value_type
    return pa.decimal128(MAX_DIGITS, field.type.scale) if pa.types.is_decimal256(field.type) else field.type


@dataclass
class Column:
    sql: str
    name: str
    like: pa.Field | None = None  # whose type it should have again after DuckDB


class Blocking(Origin):
    blocking = True

    def query(self, tables: Sequence[Table], columns: Sequence[Column], rest: str) -> Iterator[pa.RecordBatch]:
        with needing_extra("A sort, join or aggregate"):
            import duckdb

        require_distinct([column.name for column in columns])
        run = self.run
        with tempfile.TemporaryDirectory(prefix="etlsched-", dir=run.spill_folder) as folder:
            settings: dict[str, str | bool | int | float | list[str]] = {
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "memory_limit": f"{run.blocking_bytes}B",
                "temp_directory": folder,
                "threads": 1,  # sums of floats depend on their order
            }
            with closing(duckdb.connect(config=settings)) as database, run.on_stop(database.interrupt):
                try:
                    database.execute("SET enable_progress_bar = false")
                    for table in tables:
                        database.register(f"{table.alias}_input", table)
                    selected = ", ".join(f"{column.sql} AS o{number}" for number, column in enumerate(columns))
                    reader = database.sql(f"SELECT {selected} {rest}").to_arrow_reader(self._batch_rows(tables))
                    schema = _output_schema(columns, reader.schema)
                    yield no_rows(schema)
                    for batch in reader:
                        yield pa.RecordBatch.from_arrays(list(map(_restored, batch.columns, schema)), schema=schema)
                except duckdb.OutOfMemoryException as error:
                    raise InputError("it needs more memory than blocking_mb allows, even with the disk") from error

    def _batch_rows(self, tables: Sequence[Table]) -> int:
        return max(1, int(0.9 * self.run.batch_bytes / max(sum(table.row_bytes for table in tables), 64)))


def _output_schema(columns: Sequence[Column], given: pa.Schema) -> pa.Schema:
    return pa.schema(
        column.like.with_name(column.name) if column.like is not None else pa.field(column.name, field.type)
        for column, field in zip(columns, given, strict=True)
    )


def _restored(column: pa.Array, field: pa.Field) -> pa.Array:
    return pa.nulls(len(column)) if pa.types.is_null(field.type) else column.cast(field.type)


def _passed_on(table: Table, name: str) -> Column:
    field = table.field(name)
    return Column(table.value(name), field.name, field.with_type(_for_duckdb(field)))


def read_names(option: str, names: str | Sequence[str]) -> list[str]:
    listing = [names] if isinstance(names, str) else list(names)
    if not all(isinstance(name, str) for name in listing):
        raise InputError(f"{option} must be column names, not {shown(names)}")
    return listing


class Sort(Blocking):
    def __init__(self, by: Sequence[str], descending: bool | Sequence[bool]) -> None:
        self._by = read_names("sort's keys", by)
        self._descending = [descending] * len(by) if isinstance(descending, bool) else list(descending)
        if not by or len(self._descending) != len(by):
            raise InputError("sort needs at least one column, and `descending` one flag for all or one for each")

    def produce(self, inputs: Sequence[Spool]) -> Iterator[pa.RecordBatch]:
        if not inputs[0].schema.names:
            return iter(())
        table = Table("t", inputs[0], self._by)
        keys = [
            f"{key} {'DESC' if descending else 'ASC'} NULLS LAST"
            for name, descending in zip(self._by, self._descending, strict=True)
            for key in table.order(name)
        ]
        columns = [_passed_on(table, name) for name in table.columns.names]
        return self.query([table], columns, f"FROM {table.source} ORDER BY {', '.join(keys)}, n")


class Join(Blocking):
    def __init__(self, on: str | Sequence[str] | Mapping[str, str], how: str, suffix: str) -> None:
        self._on = dict(on) if isinstance(on, Mapping) else {name: name for name in read_names("`on`", on)}
        self._how, self._suffix = "full" if how == "outer" else how, suffix
        if self._how not in JOINS:
            raise InputError(f"`how` must be one of {listed(JOINS)}, not {shown(how)}")
        if not self._on:
            raise InputError("join needs at least one column in `on`")

    def produce(self, inputs: Sequence[Spool]) -> Iterator[pa.RecordBatch]:
        left, right = Table("l", inputs[0], list(self._on)), Table("r", inputs[1], list(self._on.values()))
        keys = {left.field(ours).name: right.field(theirs).name for ours, theirs in self._on.items()}
        matches = " AND ".join(_match(left, ours, right, theirs) for ours, theirs in keys.items())
        columns = [
            _either(left, name, right, keys[name])
            if name in keys and self._how in ("right", "full")
            else _passed_on(left, name)
            for name in left.columns.names
        ]
        order = "l.n"
        if self._how not in ("semi", "anti"):
            order = "r.n, l.n" if self._how == "right" else "l.n, r.n"
            for name in right.columns.names:
                if name not in keys.values():
                    columns.append(_passed_on(right, name))
                    columns[-1].name += self._suffix if find_field(name, left.columns.names) else ""
        rest = f"FROM {left.source} {JOINS[self._how]} JOIN {right.source} ON {matches} ORDER BY {order}"
        return self.query([left, right], columns, rest)


def _match(left: Table, ours: str, right: Table, theirs: str) -> str:
    kinds = kind_of(left.field(ours).type), kind_of(right.field(theirs).type)
    if "null" in kinds:
        return "false"
    if kinds[0] != kinds[1]:  # DuckDB would match '007' with 7
        raise InputError(f"the key {ours!r} is {kinds[0]} on the left and {kinds[1]} on the right. {TYPES_ADVICE}")
    return f"{left.value(ours)} = {right.value(theirs)}"


def _either(left: Table, ours: str, right: Table, theirs: str) -> Column:
    """A key, for rows that may come from one side alone."""
    first, second = _passed_on(left, ours), _passed_on(right, theirs)
    if pa.types.is_null(right.field(theirs).type):
        return first
    if pa.types.is_null(left.field(ours).type):
        return Column(second.sql, ours, second.like)
    alike = left.field(ours).type == right.field(theirs).type
    return Column(f"coalesce({first.sql}, {second.sql})", ours, first.like if alike else None)


class Aggregate(Blocking):
    def __init__(self, by: str | Sequence[str], results: Mapping[str, str | tuple[str, str]]) -> None:
        self._by, self._results = read_names("`by`", by), results
        if not self._by and not results:
            raise InputError("aggregate needs columns to group by, or something to work out")
        for name, wanted in results.items():
            if wanted != "count" and not (isinstance(wanted, tuple) and len(wanted) == 2 and wanted[1] in AGGREGATES):
                raise InputError(f"{name} must be 'count' or (column, function), with one of {listed(AGGREGATES)}")

    def produce(self, inputs: Sequence[Spool]) -> Iterator[pa.RecordBatch]:
        used = [wanted[0] for wanted in self._results.values() if isinstance(wanted, tuple)]
        table = Table("t", inputs[0], [*self._by, *used] or ["none"])
        columns = [_passed_on(table, name) for name in self._by]
        for name, wanted in self._results.items():
            columns.append(Column("count(*)", name) if isinstance(wanted, str) else _aggregated(table, name, *wanted))
        groups = f"GROUP BY {', '.join(map(table.value, self._by))} ORDER BY min(n)" if self._by else ""
        return self.query([table], columns, f"FROM {table.source} {groups}")


def _aggregated(table: Table, name: str, column: str, function: str) -> Column:
    field = table.field(column)
    if function in _NEED_NUMBERS and kind_of(field.type) not in ("number", "bool", "null"):
        raise InputError(f"{function} needs numbers, and {column!r} is {kind_of(field.type)}. {TYPES_ADVICE}")
    *number, value = table.order(column)
    template = AGGREGATES[function] if number or function not in ("min", "max") else function + "({value})"
    sql = template.format(value=value, order=f"({number[0]}, {value})" if number else value)
    if function == "sum" and (pa.types.is_integer(field.type) or kind_of(field.type) != "number"):
        sql += "::BIGINT"  # or it would come back as a decimal
    return Column(sql, name, _passed_on(table, column).like if function in _KEEP_TYPE else None)
