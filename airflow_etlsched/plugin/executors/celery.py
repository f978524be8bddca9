"""`executor = airflow_etlsched.CeleryExecutor`"""

from airflow.providers.celery.executors import celery_executor

from .planning import Planning


class CeleryExecutor(Planning, celery_executor.CeleryExecutor):
    pass
