"""A team's KubernetesExecutor takes its own `parallelism`. This does the same with no cluster."""

import airflow_etlsched


class LocalExecutor(airflow_etlsched.LocalExecutor):
    def __init__(self, **options):
        super().__init__(**options | {"parallelism": 2})
