from contextlib import closing

import pyarrow.parquet as pq

from airflow_etlsched.etl import Pipeline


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


def fetch(connect, query):
    with closing(connect()) as connection:
        cursor = connection.cursor()
        cursor.execute(query)
        return list(cursor.fetchall())


def collected(source, build=lambda flow: flow):
    """A source's rows after a pipeline."""
    pipeline = Pipeline()
    found = build(pipeline.read_rows(source)).collect()
    pipeline.run()
    return list(found)


def write_sql(source, table, connect, **options):
    pipeline = Pipeline()
    pipeline.read_rows(source).write_sql(table, connect, **options)
    pipeline.run()
