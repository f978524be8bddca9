from contextlib import closing

import pyarrow.parquet as pq


def table(changes):
    with open(changes.path, "rb") as file:
        return pq.read_table(file)


def rows(changes):
    return [tuple(row.values()) for row in table(changes).to_pylist()]


def kinds(changes, key="id"):
    found = table(changes)
    return dict(zip(found[key].to_pylist(), found["_change"].to_pylist(), strict=True))


def execute(connect, script):
    with closing(connect()) as connection:
        for statement in script.split(";\n"):
            connection.cursor().execute(statement)
        connection.commit()
