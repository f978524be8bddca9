"""Writing to a table. Rows wait on disk until the run has succeeded, and then go in as one short transaction."""

from __future__ import annotations

import pyarrow as pa

from ...core.errors import InputError
from ..io.columns import require_column, require_distinct
from ..io.spool import Spool
from ..io.sql.connections import Connection, plain_errors, quoted_table, read_connection
from ..io.sql.transaction import Transaction, transaction_on
from .step import Output, RunContext, Sink


class WriteSql(Sink):
    def __init__(self, table: str, connection: Connection, replace: bool, allow_empty: bool) -> None:
        self._table, self._connection = table, read_connection(connection)
        self._replace, self._allow_empty = replace, allow_empty
        self._doing = f"cannot write table {table!r}"

    def open(self, run: RunContext) -> None:
        super().open(run)
        self._rows = Spool(run.spill_folder)
        run.cleanup.callback(self._rows.clear)

    def process(self, batch: pa.RecordBatch, first_row: int) -> Output:
        self._rows.append(batch)
        return None

    def prepare(self) -> None:
        if self._connection not in (shared := self.run.transactions):
            shared[self._connection] = self.run.cleanup.enter_context(transaction_on(self._connection, self._doing))
        transaction: Transaction = shared[self._connection]
        table = quoted_table(transaction.driver, self._table)
        with plain_errors(transaction.connection, self._doing):
            existing = transaction.columns_of(table)
            require_distinct(names := [require_column(name, existing) for name in self._rows.schema.names])
            if self._replace:
                if not (self._rows.rows_written or self._allow_empty) and transaction.has_rows(table):
                    raise InputError(
                        "there are no rows to replace the table's with. To empty it, pass allow_empty=True"
                    )
                transaction.execute(f"DELETE FROM {table}")
            if self._rows.rows_written:
                transaction.insert(table, names, self._rows)

    def commit(self) -> None:
        transaction = self.run.transactions[self._connection]
        with plain_errors(transaction.connection, self._doing):
            transaction.commit()
