from airflow_etlsched.etl import Pipeline


def through(rows, build=lambda flow: flow, **options):
    """The rows that come out of one flow."""
    pipeline = Pipeline()
    collected = build(pipeline.read_rows(rows)).collect()
    pipeline.run(**options)
    return list(collected)


def column(name, *values):
    return [{name: value} for value in values]
