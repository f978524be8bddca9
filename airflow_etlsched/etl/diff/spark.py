"""The Spark SQL engine."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, cast

from py4j.protocol import Py4JJavaError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from ...core.errors import InputError
from ..io.storage import LocalPlace, Place
from .columns import check_names
from .engine import Engine, Relation, RelationColumn, unreadable
from .options import EngineChoice
from .types import Type, nested, scalar

_LOCAL_MODE = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}
_SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.caseSensitive": "true",
    "spark.sql.variable.substitute": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",  # either would turn a lost file into deletes
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.timestampNanosTypes.enabled": "true",
    "spark.sql.timeType.enabled": "true",
    "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true",  # or a few changes stay in 200 partitions
    # The usual local file system adds checksum files, and cannot name one for a file with a colon in its name.
    "fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    "fs.file.impl.disable.cache": "true",
}
_NAMES = {
    "string": "VARCHAR",
    "binary": "BLOB",
    "byte": "TINYINT",
    "short": "SMALLINT",
    "long": "BIGINT",
    "timestamp": "TIMESTAMPTZ",
    "timestamp_ntz": "TIMESTAMP",
    "timestamp_ltz(9)": "TIMESTAMPTZ_NS",
    "timestamp_ntz(9)": "TIMESTAMP_NS",
    "time(6)": "TIME",
    "time(9)": "TIME_NS",
}


def session_for(choice: EngineChoice) -> SparkSession:
    """The one given, the one running, or a new one by Spark's own configuration. It is left running."""
    if not isinstance(choice, str):
        return choice
    try:
        SparkContext._ensure_initialized()
    except (PySparkException, OSError):
        raise InputError("Spark did not start: it needs Java 17 or later, on PATH or in JAVA_HOME") from None
    configured, builder = SparkConf(), SparkSession.builder
    if SparkContext._active_spark_context is None and configured.get("spark.master", "local").startswith("local"):
        builder = builder.config(map={name: configured.get(name, value) for name, value in _LOCAL_MODE.items()})
    return builder.getOrCreate()


@contextmanager
def running(choice: EngineChoice) -> Iterator[Spark]:
    owner = session_for(choice)
    engine = Spark(owner)
    try:
        yield engine
    except (PySparkException, Py4JJavaError) as error:
        raise InputError(f"Spark failed: {_cause(error)}") from error
    finally:
        engine.release()


def _cause(error: Exception) -> str:
    return str(error.java_exception.getMessage() if isinstance(error, Py4JJavaError) else error).partition("\n")[0]


class Spark(Engine):
    instant = "TIMESTAMP"
    record = "struct"
    numbered = (
        "(SELECT *, row_number() OVER (ORDER BY seen) AS place "
        "FROM (SELECT *, monotonically_increasing_id() AS seen FROM {rows}))"
    )
    matches = r"{text} RLIKE '^(?:{pattern})\\z'"
    each = "transform({items}, {item} -> {result})"

    def __init__(self, owner: SparkSession) -> None:
        # A session of our own keeps our settings and views away from the owner's.
        self._session = owner.newSession()
        for name, value in (owner.conf.getAll | _SETTINGS).items():
            if self._session.conf.isModifiable(name) or not name.startswith("spark."):
                self._session.conf.set(name, value)
        self._names = (f"t{number}" for number in count())
        self._stored: list[DataFrame] = []
        self._sessions = cast(Any, owner._jvm).org.apache.spark.sql.classic.SparkSession
        self._active = self._sessions.getActiveSession()
        self._sessions.setActiveSession(self._session._jsparkSession)  # some settings are read from the active one

    def release(self) -> None:
        if self._active.isDefined():
            self._sessions.setActiveSession(self._active.get())
        else:
            self._sessions.clearActiveSession()
        for frame in self._stored:
            frame.unpersist()

    @staticmethod
    def quote(name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def fetch(self, query: str) -> list[tuple[Any, ...]]:
        return [tuple(row) for row in self._session.sql(query).collect()]

    def read(self, place: Place, label: str) -> Relation:
        if str(place).rpartition("/")[2].startswith(("_", ".")) and not place.is_folder():
            raise InputError(f"Spark passes over files whose names begin with _ or a dot: rename {label}")
        try:
            frame = self._session.read.options(mergeSchema=True, __globPaths__=False).parquet(_uri(place))
            rows = frame.count()
        except (PySparkException, Py4JJavaError) as error:
            raise unreadable(label, _cause(error)) from None
        fields = json.loads(frame._jdf.schema().json())["fields"]  # PySpark's own schema lacks the newest types
        check_names((field["name"] for field in fields), label)
        # A column with no name gets the one that DuckDB gives it.
        columns = [
            RelationColumn(field["name"] or f"C{n}", _type(field["type"]), f"c{n}") for n, field in enumerate(fields)
        ]
        # The cast removes a collation, under which 'bob' may equal 'BOB'.
        values = (f"CAST({c.sql} AS {c.type.sql}) AS {c.sql}" if "VARCHAR" in c.type.name else c.sql for c in columns)
        return Relation(self._view(frame.toDF(*(c.sql for c in columns)).selectExpr(*values)), columns, rows, label)

    def _view(self, frame: DataFrame) -> str:
        frame.createTempView(name := next(self._names))
        return name

    def store(self, queries: Iterable[str]) -> str:
        self._stored.append(self._session.sql(" UNION ALL ".join(queries)).persist())
        return self._view(self._stored[-1])

    def write_file(self, query: str, names: Sequence[str], order: Sequence[str], target: Place) -> None:
        folder = target.parent / "parts"
        self._session.sql(query).repartition(1).sortWithinPartitions(*order).toDF(*names).write.parquet(_uri(folder))
        (part,) = (name for name in folder.names() if name.startswith("part-"))
        (folder / part).replace(target)
        folder.remove()

    def write_table(self, query: str, names: Sequence[str], target: Place) -> None:
        self._session.sql(query).toDF(*names).write.parquet(_uri(target))


def _uri(place: Place) -> str:
    return f"file:{place}" if isinstance(place, LocalPlace) else str(place)


def _type(described: Any) -> Type:
    if isinstance(described, str):
        return scalar(_NAMES.get(described, described.upper()), described)
    if described["type"] == "udt":
        return _type(described["sqlType"])
    if described["type"] == "struct":
        parts = [(field["name"], _type(field["type"])) for field in described["fields"]]
        return nested("struct", parts, f"STRUCT<{', '.join(f'{Spark.quote(n)}: {part.sql}' for n, part in parts)}>")
    if described["type"] == "array":
        item = _type(described["elementType"])
        return nested("list", [("child", item)], f"ARRAY<{item.sql}>")
    key, value = _type(described["keyType"]), _type(described["valueType"])
    return nested("map", [("key", key), ("value", value)], f"MAP<{key.sql}, {value.sql}>")
