"""The Airflow plugin. Every Airflow process loads it, so it imports next to nothing."""

from typing import Any

from airflow.plugins_manager import AirflowPlugin

from .executors import attach
from .weights import UpwardRank


class LazyApp:
    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from .explain.web.routes import app

        await app(scope, receive, send)


class EtlschedPlugin(AirflowPlugin):
    name = "etlsched"
    priority_weight_strategies = [UpwardRank]  # noqa: RUF012
    fastapi_apps = [{"app": LazyApp(), "url_prefix": "/etlsched", "name": "etlsched"}]  # noqa: RUF012
    # Relative, so that it follows any base_url.
    external_views = [{"name": "Queue", "href": "etlsched/", "url_route": "etlsched", "destination": "nav"}]  # noqa: RUF012

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        attach.attach_if_asked()
