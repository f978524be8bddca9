"""Duration-aware scheduling for Apache Airflow.

The public names load on first use: Airflow imports this package before it has read its configuration, and the
simulator runs without Airflow.
"""

from importlib import import_module

_HOMES = {
    "LocalExecutor": "plugin.executors.local",
    "CeleryExecutor": "plugin.executors.celery",
    "KubernetesExecutor": "plugin.executors.kubernetes",
    "UpwardRank": "plugin.weights",
    "report_rows": "rows",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
