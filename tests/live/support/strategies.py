"""A plugin with a weight strategy of an installation's own."""

from airflow.plugins_manager import AirflowPlugin
from airflow.task.priority_strategy import PriorityWeightStrategy


class DepthFirst(PriorityWeightStrategy):
    def get_weight(self, ti):
        return 20 if ti.task_id.endswith("second") else 10


class Strategies(AirflowPlugin):
    name = "strategies"
    priority_weight_strategies = [DepthFirst]  # noqa: RUF012
