"""A query's rows into Parquet, without holding them all in memory."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path

from ...core.errors import InputError
from ..io.sql.connections import POSTGRES_DRIVERS, driver_of, quoted, quoted_table
from ..io.sql.database import Database
from .workspace import Workspace


def query_to_parquet(work: Workspace, source: Database, since: tuple[str, datetime] | None, target: Path) -> bool:
    """With `since`, only the rows whose column is not before that time. Says whether the database gave the types."""
    with source.connected() as connection:
        driver = driver_of(connection)
        if source.table:
            query = f"SELECT * FROM {quoted_table(driver, source.table)}"
        else:
            query = str(source.sql).strip().rstrip("; \t\r\n") + "\n"  # it may end in a comment
        postgres = driver in POSTGRES_DRIVERS
        if since:
            column, moment = f"q.{quoted(driver, since[0])}", f"'{since[1].isoformat(' ')}'"
            if driver == "sqlite3":  # as text, times sort by spelling and not by time
                column, moment = f"julianday({column})", f"julianday({moment})"
            elif not postgres:
                raise InputError("a watermark needs PostgreSQL or SQLite")
            query = f"SELECT * FROM ({query}) q WHERE {column} >= {moment} OR {column} IS NULL"
        try:
            if postgres:
                from ..io.sql.postgres import copy_to_parquet

                copy_to_parquet(work, connection, query, source.label, target)
            else:
                from ..io.sql.dbapi import fetch_to_parquet

                fetch_to_parquet(work, connection, query, source.label, target)
        except getattr(connection, "Error", ()) as error:
            raise source.unreadable(error) from None
        return postgres
