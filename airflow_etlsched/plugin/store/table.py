"""One table of our own, which `airflow db clean` does not know. Only a running executor creates it."""

from __future__ import annotations

import zlib
from typing import NamedTuple, TypeVar

import msgspec
from airflow.models.base import StringID
from sqlalchemy import Column, LargeBinary, MetaData, String, Table, inspect, select
from sqlalchemy.orm import Session

from ..sync.dags import report_once

Record = TypeVar("Record")

FORMAT = 1  # the newest that this release reads, of any kind
ONLY_ROW = "scheduler"  # the name of the row, for kinds that have only one
SPARE_ROW = f"{ONLY_ROW}-{FORMAT}"  # stands in for it while a newer release's row has that name
TABLE = Table(
    "etlsched_store",
    MetaData(),
    Column("kind", String(32), primary_key=True),
    Column("name", StringID(), primary_key=True),
    Column("value", LargeBinary(2**32 - 1), nullable=False),  # JSON, compressed with zlib
)


class Unreadable(NamedTuple):
    why: str
    is_newer: bool = False


class _Header(msgspec.Struct):
    format: int = 1


def exists(session: Session) -> bool:
    return inspect(session.connection()).has_table(TABLE.name)


def create(session: Session) -> None:
    TABLE.create(session.connection(), checkfirst=True)


def read_all(
    session: Session, kind: str, shape: type[Record], name: str | None = None
) -> dict[str, Record | Unreadable]:
    query = select(TABLE.c.name, TABLE.c.value).where(TABLE.c.kind == kind)
    if name is not None:
        query = query.where(TABLE.c.name == name)
    return {key: _decode(value, shape) for key, value in session.execute(query)}


def _decode(packed: bytes, shape: type[Record]) -> Record | Unreadable:
    try:
        stored = zlib.decompress(packed)
        if (found := msgspec.json.decode(stored, type=_Header).format) > FORMAT:
            return Unreadable(f"a newer release wrote it, in format {found}", is_newer=True)
        return msgspec.json.decode(stored, type=shape)
    except (zlib.error, msgspec.DecodeError, ValueError, TypeError, RecursionError) as problem:
        return Unreadable(str(problem))


def read(session: Session, kind: str, shape: type[Record], name: str | None = None) -> dict[str, Record]:
    """The rows that can be read. Each of the others is logged once."""
    records = {}
    for key, found in read_all(session, kind, shape, name).items():
        if isinstance(found, Unreadable):
            report_once(describe(kind, key, found))
        else:
            records[key] = found
    return records


def describe(kind: str, name: str, row: Unreadable) -> str:
    fate = "left alone" if row.is_newer else "ignored until it is replaced or deleted"
    return f"The {kind} row {name!r} of {TABLE.name} cannot be read ({row.why}), and is {fate}."


def _is_newer(session: Session, kind: str, name: str) -> bool:
    found = read_all(session, kind, _Header, name).get(name)
    return isinstance(found, Unreadable) and found.is_newer


def only_row(session: Session, kind: str) -> str:
    return SPARE_ROW if _is_newer(session, kind, ONLY_ROW) else ONLY_ROW


def read_only_row(session: Session, kind: str, shape: type[Record]) -> Record | None:
    records = read(session, kind, shape) if exists(session) else {}
    return records.get(only_row(session, kind) if SPARE_ROW in records else ONLY_ROW)


def delete(session: Session, kind: str, names: list[str]) -> None:
    session.execute(TABLE.delete().where(TABLE.c.kind == kind, TABLE.c.name.in_(names)))


def write(session: Session, kind: str, name: str, value: bytes) -> bool:
    """False, and no change, if a newer release wrote the row."""
    if _is_newer(session, kind, name):
        return False
    packed = zlib.compress(value, 1)
    change = TABLE.update().where(TABLE.c.kind == kind, TABLE.c.name == name).values(value=packed)
    if not session.connection().execute(change).rowcount:
        session.execute(TABLE.insert().values(kind=kind, name=name, value=packed))
    return True
