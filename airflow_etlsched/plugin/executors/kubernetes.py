"""`executor = airflow_etlsched.KubernetesExecutor`"""

from airflow.providers.cncf.kubernetes.executors import kubernetes_executor

from .planning import Planning


class KubernetesExecutor(Planning, kubernetes_executor.KubernetesExecutor):
    pass
