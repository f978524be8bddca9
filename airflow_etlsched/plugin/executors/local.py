"""`executor = airflow_etlsched.LocalExecutor`"""

from airflow.executors import local_executor

from .planning import Planning


class LocalExecutor(Planning, local_executor.LocalExecutor):
    pass
