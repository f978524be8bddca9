"""Airflow leaves a plugin's routes open to anyone, so the whole app asks for a login, and each route for its rights."""

from importlib.resources import files
from typing import Annotated, Any, Literal

import msgspec
from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep, get_user
from airflow.models.dag import DagModel
from airflow.utils.session import create_session
from fastapi import Body, Depends, FastAPI, Header, HTTPException, Request, Response

from ....core.errors import InputError
from ....core.published.anatomy import describe
from ...store.boosts import boost
from ..observer import Snapshot
from ..read_context import ReadContext
from ..why import why
from .layout import lay_out
from .overview import overview
from .snapshot_cache import SnapshotCache

MAX_GRAPH_TASKS = 2000
ASSETS = {
    "index.html": "text/html",
    "page.css": "text/css",
    "page.js": "text/javascript",
    "graph.js": "text/javascript",
}
HEADERS = {"Content-Security-Policy": "default-src 'self'; frame-ancestors 'self'", "Cache-Controller": "no-store"}

app = FastAPI(dependencies=[Depends(get_user)], openapi_url=None)
snapshots = SnapshotCache()


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, HEADERS, "application/json")


def _require(user: Any, method: Literal["GET", "PUT"], dag_id: str | None, entity: DagAccessEntity) -> None:
    """Without a DAG, as Airflow asks before it lists the runs or tasks of all that the user may read."""
    details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id) if dag_id else None)
    if not get_auth_manager().is_authorized_dag(method=method, access_entity=entity, details=details, user=user):
        raise HTTPException(403, "Forbidden")


def _snapshot() -> Snapshot:
    if snapshot := snapshots.latest():
        return snapshot
    if snapshots.failed:
        raise HTTPException(500, "The queue could not be worked out: see the API server's log.")
    raise HTTPException(503, "Reading the queue...", {"Retry-After": "1"})


@app.exception_handler(InputError)
def refuse(request: Request, problem: InputError) -> Response:
    return _json({"detail": str(problem)}, 400)


@app.get("/api/overview")
def get_overview(user: GetUserDep, dag_id: str | None = None) -> Response:
    for entity in (DagAccessEntity.RUN, DagAccessEntity.TASK_INSTANCE):
        _require(user, "GET", None, entity)
    manager = get_auth_manager()
    readable, editable = (
        manager.get_authorized_dag_ids(user=user),
        manager.get_authorized_dag_ids(user=user, method="PUT"),
    )
    return _json(overview(_snapshot(), readable, editable, dag_id))


@app.get("/api/why")
def get_why(user: GetUserDep, dag_id: str, task_id: str | None = None, run_id: str | None = None) -> Response:
    _require(user, "GET", dag_id, DagAccessEntity.TASK_INSTANCE)
    readable = get_auth_manager().get_authorized_dag_ids(user=user)
    with create_session(scoped=False) as session:
        return _json(why(session, _snapshot(), dag_id, task_id, run_id, readable.__contains__))


@app.get("/api/graph")
def get_graph(user: GetUserDep, dag_id: str) -> Response:
    _require(user, "GET", dag_id, DagAccessEntity.TASK_INSTANCE)
    with create_session(scoped=False) as session:
        context = ReadContext(session)
        (blueprint,) = context.blueprints(dag_id)
        if len(blueprint.outlines) > MAX_GRAPH_TASKS:
            raise InputError(f"DAGs of over {MAX_GRAPH_TASKS} tasks are not drawn: use etlsched inspect")
        graph = describe(context.estimator.dag(blueprint), context.pool_sizes())
    lay_out(graph["tasks"])
    return _json(graph)


@app.post("/api/boost")
def post_boost(
    user: GetUserDep,
    dag_id: Annotated[str, Body()],
    # Another site's form cannot set a header, so it cannot boost with the user's cookie.
    x_etlsched: Annotated[str, Header()],
    run_id: Annotated[str | None, Body()] = None,
    seconds: Annotated[float, Body()] = 7200.0,
    undo: Annotated[bool, Body()] = False,
) -> Response:
    _require(user, "PUT", dag_id, DagAccessEntity.RUN)
    with create_session(scoped=False) as session:
        boosts = boost(session, dag_id, run_id, None if undo else seconds, user.get_name())
    snapshots.expire()
    return _json(boosts)


@app.get("/")
@app.get("/{name}")
def get_asset(name: str = "index.html") -> Response:
    if name not in ASSETS:
        raise HTTPException(404)
    return Response(files(__package__).joinpath("static").joinpath(name).read_bytes(), 200, HEADERS, ASSETS[name])
