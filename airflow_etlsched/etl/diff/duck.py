"""The embedded engine."""

from __future__ import annotations

import base64
import glob
import math
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import duckdb

from ...core.errors import InputError
from ..io.duck import DuckSession, duck_session
from ..io.storage import Partition, Place, data_files
from .columns import check_names
from .engine import Engine, Relation, RelationColumn, unreadable
from .types import Type, nested, scalar

BYTES_PER_THREAD = 300e6  # each has its own buffers, and too many of those exhaust the limit
MOST_UNSORTED_SLICES = 3  # each reads all of an unsorted file; past this, spilling to disk is cheaper
SLICE_SHARE = 0.4  # of the memory limit, for one hash table
SAMPLES_PER_SLICE = 5000
MOST_BITMAP_BITS = 2**28

_NAMES = {
    "TIMESTAMP WITH TIME ZONE": "TIMESTAMPTZ",
    "JSON": "VARCHAR",
    '"NULL"': "INTEGER",  # as Spark reads it
}
# Types that differ only in such a part hold each other's values.
_WIDENS = re.compile(r"(?P<integer>^(TINYINT|SMALLINT|INTEGER|BIGINT))|(?P<float>FLOAT|DOUBLE)|(?P<digits>\(\d+,)")
_UNITS = {"bytes": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40, "PiB": 2**50}


def _literal(text: object) -> str:
    """Quotes text for SQL. Statements such as COPY and CREATE VIEW take no parameters."""
    return "'" + str(text).replace("'", "''") + "'"


def _file_literal(path: Path) -> str:
    """DuckDB reads a path as a pattern. No pattern matches a backslash, and then it takes the path as it is."""
    text = str(path)
    return _literal(text if "\\" in text else glob.escape(text))


def _listed(files: Sequence[Path]) -> str:
    return f"[{', '.join(map(_file_literal, files))}]"


def cause(error: Exception) -> str:
    return str(error).partition("\n")[0].split("Error: ", 1)[-1]


@contextmanager
def running(scratch: Path, memory_limit: str) -> Iterator[Duck]:
    try:
        with duck_session(str(scratch / "spill"), memory_limit) as session:
            yield Duck(session)
    except duckdb.OutOfMemoryException as error:
        raise InputError(f"{cause(error)}: raise the memory limit from {memory_limit}") from None
    except (duckdb.IOException, duckdb.InvalidInputException, duckdb.ConversionException) as error:
        raise InputError(cause(error)) from None


class Duck(Engine):
    instant = "TIMESTAMPTZ"
    record = "row"
    numbered = "(SELECT *, row_number() OVER () AS place FROM {rows})"
    matches = "regexp_full_match({text}, '{pattern}')"
    each = "list_transform({items}, lambda {item}: {result})"

    def __init__(self, session: DuckSession) -> None:
        self._session = session
        self._names = (f"t{number}" for number in count())
        ((size, threads),) = self.fetch("SELECT current_setting('memory_limit'), current_setting('threads')")
        amount, unit = size.split()
        self._memory = float(amount) * _UNITS[unit]
        self.fetch(f"SET threads = {max(1, min(threads, int(self._memory / BYTES_PER_THREAD)))}")
        self.fetch("SET enable_external_file_cache = false")

    @staticmethod
    def quote(name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def fetch(self, query: str) -> list[tuple[Any, ...]]:
        return self._session.fetch(query)

    def has_durations(self, place: Place) -> bool:
        """Parquet stores them as bare numbers. Their unit is only in the schema that Arrow adds to a file."""
        files = [file for files in data_files(Path(str(place)), str(place)).values() for file in files]
        schemas = self.fetch(
            f"SELECT DISTINCT value FROM parquet_kv_metadata({_listed(files)}) WHERE key = 'ARROW:schema'"
        )
        if not schemas:
            return False
        import pyarrow as pa

        types = (kind for (each,) in schemas for kind in pa.ipc.read_schema(pa.py_buffer(base64.b64decode(each))).types)
        return any("duration[" in str(kind) for kind in types)

    def read(self, place: Place, label: str) -> Relation:
        parts = data_files(Path(str(place)), label)
        try:
            self._check_schema([file for files in parts.values() for file in files], label)
            scans = [self._scan(files, partition) for partition, files in parts.items()]
            scan = " UNION ALL BY NAME ".join(scans)
            relation = self._session.connection.sql(scan)
            types = map(_type, relation.types)
            columns = [
                RelationColumn(*each, f"c{n}") for n, each in enumerate(zip(relation.columns, types, strict=True))
            ]
            view = next(self._names)
            values = ", ".join(f"CAST({each.sql} AS {each.type.sql}) AS {each.sql}" for each in columns)
            self.fetch(f"CREATE VIEW {view} AS SELECT {values} FROM ({scan}) t({', '.join(c.sql for c in columns)})")
            return Relation(view, columns, self.fetch(f"SELECT count(*) FROM {view}")[0][0], label)
        except duckdb.Error as error:
            raise unreadable(label, cause(error)) from None

    def _scan(self, files: Sequence[Path], partition: Partition) -> str:
        extra = "".join(
            f", {'NULL::STRING' if value is None else _literal(value)} AS {self.quote(name)}"
            for name, value in partition
        )
        # DuckDB's own partition reading also takes columns from the folders above the one that was named.
        return f"SELECT *{extra} FROM read_parquet({_listed(files)}, hive_partitioning = false, union_by_name = true)"

    def _check_schema(self, files: Sequence[Path], label: str) -> None:
        """Refuse what DuckDB would silently round or rename."""
        entries = iter(
            self.fetch(f"SELECT name, num_children, precision, duckdb_type FROM parquet_schema({_listed(files)})")
        )
        types: dict[str, set[str]] = defaultdict(set)  # of each leaf, in all files

        def walk(children: int | None, path: str) -> Iterator[str]:
            for _ in range(children or 0):
                name, below, precision, type = next(entries)
                if (precision or 0) > 38:
                    raise InputError(f"column {name!r} of {label} has {precision} digits, and the limit is 38")
                if type and not below:
                    types[path + name.casefold()].add(type)
                list(walk(below, f"{path}{name.casefold()}."))
                yield name

        for _, columns, *_ in entries:
            check_names(walk(columns, ""), label)
        for name, own in types.items():
            if len({_WIDENS.sub(lambda found: str(found.lastgroup), each) for each in own - {'"NULL"'}}) > 1:
                raise InputError(f"column {name!r} is {' and '.join(sorted(own))} in different files of {label}")

    def store(self, queries: Iterable[str]) -> str:
        name = next(self._names)
        for number, query in enumerate(queries):
            self.fetch(f"INSERT INTO {name} {query}" if number else f"CREATE TABLE {name} AS {query}")
        return name

    def write_file(self, query: str, names: Sequence[str], order: Sequence[str], target: Place) -> None:
        self.write_table(f"{query} ORDER BY {', '.join(order)}", names, target)

    def write_table(self, query: str, names: Sequence[str], target: Place) -> None:
        named = f"SELECT * FROM ({query}) t({', '.join(map(self.quote, names))})"
        rows_per_group = min(122_880, max(2048, 4_000_000 // len(names)))  # a whole group is held in memory
        self.fetch(f"COPY ({named}) TO {_literal(target)} (FORMAT parquet, ROW_GROUP_SIZE {rows_per_group})")

    def copy(self, table: Relation, source: Place, target: Place) -> None:
        if source.is_folder():
            super().copy(table, source, target)
        else:
            shutil.copyfile(str(source), str(target))

    def surely_unique(self, rows: str, key: Sequence[RelationColumn]) -> bool:
        """Quick proofs for dense integers and sorted keys, since grouping by the key can cost half of the join."""
        first = key[0]
        if len(key) == 1 and first.type.kind == "exact" and not first.type.name.startswith("DECIMAL"):
            ((low, high),) = self.fetch(f"SELECT min({first.sql}), max({first.sql}) FROM {rows}")
            if low is not None and high - low < MOST_BITMAP_BITS and high < 2**63:
                bitmap = f"bitstring_agg(CAST({first.sql} AS BIGINT), {low}, {high})"
                return bool(self.fetch(f"SELECT bit_count({bitmap}) = count(*) FROM {rows}")[0][0])
        value = first.sql if len(key) == 1 else f"row({', '.join(column.sql for column in key)})"
        hashes = f"(SELECT hash({value}) AS h FROM {rows} ORDER BY h)"  # a collision only costs the exact check
        return self._never(rows, value, ">=") or self._never(hashes, "h", ">=")

    def _never(self, rows: str, value: str, operator: str) -> bool:
        """Whether no row's predecessor stands in this relation to it. It stops at the first that does."""
        neighbours = f"SELECT {value} AS this, lag({value}) OVER () AS previous FROM {rows}"
        return not self.fetch(f"SELECT 1 FROM ({neighbours}) WHERE previous {operator} this LIMIT 1")

    def slices(self, old: Relation, old_rows: str, new_rows: str, key: RelationColumn) -> list[str]:
        """Ranges of the key, small enough to join in memory. In a sorted file, each reads only its own row groups."""
        wanted = math.ceil(old.rows * self._row_bytes(old) / (SLICE_SHARE * self._memory))
        if wanted < 2 or key.type.kind not in ("exact", "text", "time", "other"):
            return ["TRUE"]
        if wanted > MOST_UNSORTED_SLICES and not all(self._never(each, key.sql, ">") for each in (old_rows, new_rows)):
            return ["TRUE"]
        percent = min(100, 100 * SAMPLES_PER_SLICE * wanted / old.rows)
        sample = f"SELECT {key.sql} FROM {old_rows} USING SAMPLE {percent:f}% (bernoulli, 1)"
        shares = [number / wanted for number in range(1, wanted)]
        self.fetch(f"SET VARIABLE cuts = (SELECT quantile_disc({key.sql}, {shares}) FROM ({sample}))")
        cuts = [f"getvariable('cuts')[{number}]" for number in range(1, wanted)]
        if self.fetch(f"SELECT {cuts[0]} IS NULL")[0][0]:  # the old keys are NULL, and no part would hold any row
            return ["TRUE"]
        between = [f"{key.sql} >= {low} AND {key.sql} < {high}" for low, high in pairwise(cuts)]
        return [f"{key.sql} < {cuts[0]}", *between, f"{key.sql} >= {cuts[-1]}"]

    def _row_bytes(self, table: Relation) -> float:
        """The rough size of a row in a hash table. Text of up to 12 bytes fits in its 16-byte handle."""
        sizes = []
        for column in table.columns:
            length = f"strlen(CAST({column.sql} AS STRING))"
            fixed = column.type.kind in ("exact", "float", "boolean", "time")
            sizes.append("8" if fixed else f"16 + avg(if({length} > 12, {length}, 0))")
        ((_, *averages),) = self.fetch(f"SELECT count(*), {', '.join(sizes)} FROM (FROM {table.sql} LIMIT 2048)")
        return 32 + float(sum(averages))


def _type(type: Any) -> Type:
    if type.id in ("list", "struct", "map"):
        return nested(type.id, [(name, _type(part)) for name, part in type.children], str(type))
    return scalar(_NAMES.get(str(type), str(type)))
