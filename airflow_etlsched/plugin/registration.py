"""The Airflow plugin, which every Airflow process loads."""

from airflow.plugins_manager import AirflowPlugin

from .weights import UpwardRank


class EtlschedPlugin(AirflowPlugin):
    name = "etlsched"
    priority_weight_strategies = [UpwardRank]  # noqa: RUF012
