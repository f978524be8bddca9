"""The table that `apply_changes` keeps equal to the source: the SQL for it, on PostgreSQL, SQLite and DuckDB."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import pyarrow as pa

from ...core.errors import InputError
from ..io.sql.connections import POSTGRES_DRIVERS, quoted_table
from ..io.sql.transaction import Transaction
from .columns import CHANGE

LOG_TABLE = "etlsched_applied"
STAGING = "etlsched_staging"
MOST_NAME_BYTES = 63  # PostgreSQL silently cuts a longer name

_POSTGRES_TYPES = {
    "bool": "boolean",
    "u?int8|int16": "smallint",
    "uint16|int32": "integer",
    "uint32|int64": "bigint",
    "uint64": "numeric(20,0)",
    "float": "real",
    "double": "double precision",
    r"decimal\d+\((\d+), (\d+)\)": r"numeric(\1,\2)",
    r"\w*binary.*": "bytea",
    "date.*": "date",
    "timestamp.*tz=.*": "timestamp with time zone",
    "timestamp.*": "timestamp without time zone",
    "time.*": "time without time zone",
}


def target_table(transaction: Transaction, name: str) -> TargetTable:
    kinds = {"sqlite3": SqliteTarget, "duckdb": DuckDbTarget, **dict.fromkeys(POSTGRES_DRIVERS, PostgresTarget)}
    if transaction.driver not in kinds:
        raise InputError(f"changes can be applied on PostgreSQL, SQLite and DuckDB, not through {transaction.driver}")
    return kinds[transaction.driver](transaction, name)


class TargetTable:
    """Column names are the table's own, unquoted. Nothing here commits."""

    insert_clause = ""

    def __init__(self, transaction: Transaction, name: str) -> None:
        self._transaction, self._execute = transaction, transaction.execute
        self._schema, _, self._name = name.rpartition(".")
        self._table = quoted_table(transaction.driver, name)
        self._log = quoted_table(transaction.driver, f"{self._schema}.{LOG_TABLE}".lstrip("."))

    # Where the databases differ.

    def types_for(self, schema: pa.Schema, postgres_types: Mapping[str, str]) -> list[str]:
        """The column types that hold the source's values, spelled as `columns` spells them."""
        raise NotImplementedError

    def exists(self) -> bool:
        raise NotImplementedError

    def retype(self, name: str, type: str) -> None:
        """Values that do not convert may become NULL: they are all loaded again."""
        raise NotImplementedError

    def add_key(self, key: Sequence[str]) -> None:
        pass

    def drop_key(self, key: Sequence[str]) -> bool:
        """False unless the table had the key that `add_key` gives it."""
        return False

    def _lock(self) -> None:
        """Two loads of one table take turns, or else the second fails as it commits."""
        self._execute(f"CREATE TABLE IF NOT EXISTS {self._log} (target TEXT PRIMARY KEY, sequence BIGINT, record TEXT)")

    def _prepare_join(self, key: Sequence[str]) -> None:
        pass

    # What they share.

    def lock_and_read_log(self) -> str | None:
        self._lock()
        found = self._execute(f"SELECT record FROM {self._log} WHERE target = {self._mark}", self._name)
        return found[0][0] if found else None

    def write_log(self, sequence: int, record: str) -> None:
        self._execute(
            f"INSERT INTO {self._log} VALUES ({self._transaction.placeholders(3)}) "
            "ON CONFLICT (target) DO UPDATE SET sequence = excluded.sequence, record = excluded.record",
            self._name,
            sequence,
            record,
        )

    def columns(self) -> dict[str, str]:
        return self._transaction.columns_of(self._table)

    def has_rows(self) -> bool:
        return self._transaction.has_rows(self._table)

    def count(self) -> int:
        return int(self._execute(f"SELECT count(*) FROM {self._table}")[0][0])

    def create(self, types: Mapping[str, str]) -> None:
        self._execute(f"CREATE TABLE {self._table} ({', '.join(map(self._definition, types, types.values()))})")

    def add_column(self, name: str, type: str) -> None:
        self._execute(f"ALTER TABLE {self._table} ADD COLUMN {self._definition(name, type)}")

    def clear_column(self, name: str) -> None:
        column = self._transaction.quote(name)
        self._execute(f"UPDATE {self._table} SET {column} = NULL WHERE {column} IS NOT NULL")

    def clear(self) -> None:
        self._execute(f"DELETE FROM {self._table}")

    def fill(self, names: Sequence[str], batches: Iterable[pa.RecordBatch]) -> None:
        self._transaction.insert(self._table, names, batches)

    def stage(self, names: Sequence[str], key: Sequence[str], batches: Iterable[pa.RecordBatch]) -> None:
        """Put rows in a temporary table of this one's types. `names` may include `_change`."""
        columns = self._listed([name for name in names if name != CHANGE])
        like = f"SELECT {columns}, CAST('' AS TEXT) AS {CHANGE} FROM {self._table} WHERE 1 = 0"
        self._execute(f"CREATE TEMP TABLE {STAGING} AS {like}")
        self._transaction.insert(STAGING, names, batches)
        self._prepare_join(key)

    def count_unstaged(self, key: Sequence[str]) -> int:
        return int(self._execute(f"SELECT count(*) FROM {self._unstaged(key)}")[0][0])

    def delete_unstaged(self, key: Sequence[str]) -> None:
        self._execute(f"DELETE FROM {self._unstaged(key)}")

    def delete_staged(self, key: Sequence[str]) -> None:
        deleted = f"SELECT {self._listed(key)} FROM {STAGING} WHERE {CHANGE} = 'delete'"
        self._execute(f"DELETE FROM {self._table} WHERE ({self._listed(key)}) IN ({deleted})")

    def upsert_staged(self, names: Sequence[str], key: Sequence[str]) -> None:
        """Rows are updated in place, so that the table's other columns, and rows that refer to them, stay."""
        quote, on, kept = self._transaction.quote, self._on(key), f"coalesce(s.{CHANGE}, '') <> 'delete'"
        if values := ", ".join(f"{quote(name)} = s.{quote(name)}" for name in names if name not in key):
            self._execute(f"UPDATE {self._table} AS t SET {values} FROM {STAGING} s WHERE {on} AND {kept}")
        self._execute(
            f"INSERT INTO {self._table} ({self._listed(names)}) {self.insert_clause} "
            f"SELECT {self._listed(names, 's.')} FROM {STAGING} s LEFT JOIN {self._table} t ON {on} "
            f"WHERE t.{quote(key[0])} IS NULL AND {kept}"
        )
        self._execute(f"DROP TABLE {STAGING}")

    @property
    def _mark(self) -> str:
        return self._transaction.placeholders(1)

    def _definition(self, name: str, type: str) -> str:
        return f"{self._transaction.quote(name)} {type}"

    def _listed(self, names: Sequence[str], prefix: str = "") -> str:
        return ", ".join(prefix + self._transaction.quote(name) for name in names)

    def _on(self, key: Sequence[str]) -> str:
        return " AND ".join(f"t.{name} = s.{name}" for name in map(self._transaction.quote, key))

    def _unstaged(self, key: Sequence[str]) -> str:
        return f"{self._table} AS t WHERE NOT EXISTS (SELECT 1 FROM {STAGING} s WHERE {self._on(key)})"


class PostgresTarget(TargetTable):
    insert_clause = "OVERRIDING SYSTEM VALUE"

    def types_for(self, schema: pa.Schema, postgres_types: Mapping[str, str]) -> list[str]:
        """A source's own type, such as an enum, is used if this database has it too."""
        query = (
            "SELECT name, format_type(oid, -1) FROM unnest(%s::text[]) name "
            "JOIN pg_type ON oid = to_regtype(name) WHERE typtype <> 'p'"
        )
        known = dict(self._execute(query, list(postgres_types.values())))
        known |= {name: name for name in known if re.fullmatch(r"numeric\(\d+,\d+\)", name)}
        return [known.get(postgres_types.get(field.name)) or _postgres_type(field.type) for field in schema]

    def exists(self) -> bool:
        return self._exists(self._table)

    def retype(self, name: str, type: str) -> None:
        column = self._transaction.quote(name)
        alter = f"ALTER TABLE {self._table} ALTER COLUMN {column} TYPE {type} USING"
        self._execute("SAVEPOINT etlsched")
        with suppress(self._transaction.connection.DataError):
            self._execute(f"{alter} {column}::text::{type}")
            return
        self._execute("ROLLBACK TO etlsched")
        self._execute(f"{alter} NULL")

    def add_key(self, key: Sequence[str]) -> None:
        self._execute(f"ALTER TABLE {self._table} ADD PRIMARY KEY ({self._listed(key)})")

    def drop_key(self, key: Sequence[str]) -> bool:
        query = (
            "SELECT conname, attname FROM pg_constraint "
            "JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY(conkey) "
            "WHERE conrelid = %s::regclass AND contype = 'p'"
        )
        found = self._execute(query, self._table)
        if {column for _, column in found} != set(key):
            return False
        self._execute(f"ALTER TABLE {self._table} DROP CONSTRAINT {self._transaction.quote(found[0][0])}")
        for name in key:
            self._execute(f"ALTER TABLE {self._table} ALTER COLUMN {self._transaction.quote(name)} DROP NOT NULL")
        return True

    def _exists(self, table: str) -> bool:
        """The scan of pg_class also refreshes this session's cache of names, after it has waited for a lock."""
        return bool(self._execute("SELECT 1 FROM pg_class WHERE oid = to_regclass(%s)", table))

    def _lock(self) -> None:
        def lock(name: str) -> None:
            self._execute("SELECT pg_advisory_xact_lock(%s)", zlib.crc32(f"etlsched {name}".encode()))

        lock(self._name)
        if not self._exists(self._log):  # two loads that both created it would collide
            lock(LOG_TABLE)
            super()._lock()

    def _prepare_join(self, key: Sequence[str]) -> None:
        self._execute(f"ANALYZE {STAGING} ({self._listed([*key, CHANGE])})")

    def _definition(self, name: str, type: str) -> str:
        if len(name.encode()) > MOST_NAME_BYTES:
            raise InputError(f"the name of column {name!r} is over PostgreSQL's {MOST_NAME_BYTES} bytes")
        return super()._definition(name, type)


def _postgres_type(kind: pa.DataType) -> str:
    if pa.types.is_dictionary(kind):
        return _postgres_type(kind.value_type)
    if pa.types.is_nested(kind):
        is_array = hasattr(kind, "value_type") and not pa.types.is_nested(kind.value_type)
        return f"{_postgres_type(kind.value_type)}[]" if is_array else "jsonb"
    found = ((re.fullmatch(pattern, str(kind)), name) for pattern, name in _POSTGRES_TYPES.items())
    return next((match.expand(name) for match, name in found if match), "text")


class SqliteTarget(TargetTable):
    def types_for(self, schema: pa.Schema, postgres_types: Mapping[str, str]) -> list[str]:
        """None: a column without a type keeps each value as it is given, and never needs retyping."""
        return [""] * len(schema)

    def exists(self) -> bool:
        return bool(self._execute("SELECT 1 FROM pragma_table_info(?, ?)", self._name, self._schema or None))

    def add_key(self, key: Sequence[str]) -> None:
        """An index, because a primary key could not be changed."""
        self._execute(
            f"CREATE UNIQUE INDEX {self._index} ON {self._transaction.quote(self._name)} ({self._listed(key)})"
        )

    def drop_key(self, key: Sequence[str]) -> bool:
        query = "SELECT 1 FROM pragma_index_info(?, ?)"
        found = self._execute(query, f"etlsched_{self._name}_key", self._schema or None)
        self._execute(f"DROP INDEX IF EXISTS {self._index}")
        return bool(found)

    @property
    def _index(self) -> str:
        return quoted_table("sqlite3", f"{self._schema}.etlsched_{self._name}_key".lstrip("."))

    def _prepare_join(self, key: Sequence[str]) -> None:
        self._execute(f"CREATE INDEX {STAGING}_key ON {STAGING} ({self._listed(key)})")


class DuckDbTarget(TargetTable):
    """It gets no key: DuckDB joins without an index, and cannot alter a table that has one."""

    def types_for(self, schema: pa.Schema, postgres_types: Mapping[str, str]) -> list[str]:
        types = self._transaction.connection.from_arrow(schema.empty_table()).types
        return [str(type).replace('"NULL"', "VARCHAR") for type in types]

    def exists(self) -> bool:
        query = (
            "SELECT 1 FROM information_schema.tables WHERE lower(table_name) = lower(?) AND lower(?) IN ("
            "lower(table_catalog || '.' || table_schema), if(table_schema = 'main', lower(table_catalog), NULL), "
            "if(table_catalog = current_database(), lower(table_schema), NULL), "
            "if(table_catalog = current_database() AND table_schema = current_schema(), '', NULL))"
        )
        return bool(self._execute(query, self._name, self._schema))

    def retype(self, name: str, type: str) -> None:
        column = self._transaction.quote(name)
        self._execute(f"ALTER TABLE {self._table} ALTER COLUMN {column} TYPE {type} USING try_cast({column} AS {type})")
