"""A query's rows into Parquet, without holding them all in memory."""

from __future__ import annotations

import sqlite3
from datetime import datetime
from pathlib import Path

from ...core.errors import InputError
from .database import Database
from .workspace import Workspace


def query_to_parquet(work: Workspace, source: Database, since: tuple[str, datetime] | None, target: Path) -> bool:
    """With `since`, only the rows whose column is not before that time. Says whether the database gave the types."""
    with source.connected() as connection:
        drivers = " ".join(each.__module__ for each in type(connection).__mro__).lower()
        mark = "`" if "mysql" in drivers or "mariadb" in drivers else '"'

        def quote(name: str) -> str:
            return mark + name.replace(mark, mark * 2) + mark

        if source.table:
            query = f"SELECT * FROM {'.'.join(map(quote, source.table.split('.')))}"
        else:
            query = str(source.sql).strip().rstrip("; \t\r\n") + "\n"  # it may end in a comment
        postgres = "psycopg" in drivers
        if since:
            column, moment = f"q.{quote(since[0])}", f"'{since[1].isoformat(' ')}'"
            if isinstance(connection, sqlite3.Connection):  # as text, times sort by spelling and not by time
                column, moment = f"julianday({column})", f"julianday({moment})"
            elif not postgres:
                raise InputError("a watermark needs PostgreSQL or SQLite")
            query = f"SELECT * FROM ({query}) q WHERE {column} >= {moment} OR {column} IS NULL"
        try:
            if postgres:
                from .postgres import copy_to_parquet

                copy_to_parquet(work, connection, query, source.label, target)
            else:
                from .dbapi import fetch_to_parquet

                fetch_to_parquet(work, connection, query, source.label, target)
        except getattr(connection, "Error", ()) as error:
            raise source.unreadable(error) from None
        return postgres
