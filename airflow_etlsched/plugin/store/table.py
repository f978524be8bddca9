"""One table of our own, which `airflow db clean` does not know. Only a running executor creates it."""

from __future__ import annotations

import zlib
from typing import TypeVar

import msgspec
from airflow.models.base import StringID
from sqlalchemy import Column, LargeBinary, MetaData, String, Table, inspect, select
from sqlalchemy.orm import Session

Record = TypeVar("Record")

ONLY_ROW = "scheduler"  # the name of the row, for kinds that have only one
TABLE = Table(
    "etlsched_store",
    MetaData(),
    Column("kind", String(32), primary_key=True),
    Column("name", StringID(), primary_key=True),
    Column("value", LargeBinary(2**32 - 1), nullable=False),  # JSON, compressed with zlib
)


def exists(session: Session) -> bool:
    return inspect(session.connection()).has_table(TABLE.name)


def create(session: Session) -> None:
    TABLE.create(session.connection(), checkfirst=True)


def read(session: Session, kind: str, name: str | None = None) -> dict[str, bytes]:
    query = select(TABLE.c.name, TABLE.c.value).where(TABLE.c.kind == kind)
    if name is not None:
        query = query.where(TABLE.c.name == name)
    return {key: zlib.decompress(value) for key, value in session.execute(query)}


def read_only_row(session: Session, kind: str, shape: type[Record]) -> Record | None:
    stored = read(session, kind).get(ONLY_ROW) if exists(session) else None
    return msgspec.json.decode(stored, type=shape) if stored else None


def delete(session: Session, kind: str, names: list[str]) -> None:
    session.execute(TABLE.delete().where(TABLE.c.kind == kind, TABLE.c.name.in_(names)))


def write(session: Session, kind: str, name: str, value: bytes) -> None:
    packed = zlib.compress(value, 1)
    change = TABLE.update().where(TABLE.c.kind == kind, TABLE.c.name == name).values(value=packed)
    if not session.connection().execute(change).rowcount:
        session.execute(TABLE.insert().values(kind=kind, name=name, value=packed))
