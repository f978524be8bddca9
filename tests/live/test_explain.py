"""queue, why, eta, boost and the page, on a real Airflow that is served under a path prefix."""

import json
import os
import shutil
from urllib.error import HTTPError

import pytest
from playwright.sync_api import expect, sync_playwright

from demo.sandbox import OURS

from .conftest import require
from .harness import Airflow

ODD_RUN = "<img src=x>"
SETTINGS = {
    "core.auth_manager": "guarded.GuardedAuthManager",
    "core.simple_auth_manager_users": "admin:admin,viewer:viewer,outsider:viewer",
    "scheduler.allowed_run_id_pattern": ".*",
    "core.parallelism": "16",
}


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    pools = {"spark": 2, "database": 1, "warehouse": 4}
    with Airflow(tmp_path_factory.mktemp("airflow"), ["explained"], pools, None, SETTINGS, prefix="/team") as airflow:
        airflow.start_scheduler(OURS)
        for dag_id in ("hr_payroll", "backup", "revenue", "crm_sync"):
            airflow.trigger(dag_id, "r")
        airflow.trigger("load_orders", "nightly")
        for dag_id in ("hr_payroll", "backup", "revenue", "crm_sync"):
            airflow.wait_state("running", dag_id)
        for dag_id in ("hr_forecast", "export", "nowhere", "sleepy"):
            airflow.enqueue(dag_id)
        for run_id in ("sales", "stock", ODD_RUN):
            airflow.enqueue("report", run_id=run_id)
        airflow.pause("sleepy")
        airflow.trigger("crm_sync", "second")
        yield airflow
        for gate in ("spark", "database", "revenue", "crm_sync", "load"):
            airflow.open(gate)


def route(airflow, path, user="admin", body=None):
    def ready():
        try:
            return airflow.api("POST" if body else "GET", f"/etlsched/api/{path}", body, user, {"X-Etlsched": "1"})
        except HTTPError as error:
            if error.code != 503:
                raise

    return airflow.wait_for("the first snapshot", ready)


def test_queue(airflow):
    queue = airflow.etlsched("queue")
    busy = [(each["dag_id"], each["cause"]) for each in queue if each["pool"] == "spark"]
    assert busy == [("hr_forecast", "reserved"), ("export", "kept for a reservation")]
    wide = next(each for each in queue if each["dag_id"] == "hr_forecast")
    assert wide["expected_start"] == pytest.approx(airflow.queued_at("hr_payroll") + 2400, abs=15)


def test_why(airflow):
    said = airflow.run("etlsched", "why", "export").stdout
    for part in (
        "would delay a reservation in pool spark",
        "for hr_forecast.t",
        "held by hr_payroll (1)",
        "Tasks ahead of it: 1 ",
        "Under max_delay, its run should end in 3h",
        "should start in 4",
    ):
        assert part in said


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("dag_id=revenue&task_id=u", "waits for its upstream: t (running)"),
        ("dag_id=revenue", "revenue.t in run r is running"),
        ("dag_id=nowhere", "pool missing does not exist"),
        ("dag_id=sleepy", "the DAG is paused"),
        ("dag_id=crm_sync&run_id=second", "max_active_runs = 1"),
    ],
)
def test_causes_that_are_not_ours(airflow, query, said):
    (answer,) = route(airflow, f"why?{query}")
    assert said in " ".join(answer["sentences"])


def test_eta_counts_contention(airflow):
    runs = {(run["dag_id"], run["run_id"]): run for run in airflow.etlsched("eta")["runs"]}
    chain = runs["revenue", "r"]
    assert chain["finish"] - airflow.queued_at("backup") == pytest.approx(70 * 60, abs=15)
    assert chain["low"] < chain["finish"] < chain["high"]
    assert chain["chance_late"] > 0.4
    assert runs["crm_sync", "second"]["finish"] - runs["crm_sync", "r"]["finish"] == pytest.approx(3600, abs=15)
    assert (runs["nowhere", "r"]["finish"], runs["sleepy", "r"]["state"]) == (None, "paused")


def status(airflow, path, user, body=None, headers=None):
    with pytest.raises(HTTPError) as refused:
        airflow.api("POST" if body else "GET", f"/etlsched/{path}", body, user, headers)
    return refused.value.code


def test_every_route_needs_a_login(airflow):
    script = (
        "from airflow_etlsched.plugin.explain.web.routes import app; print([(r.path, *r.methods) for r in app.routes])"
    )
    routes = eval(airflow.run("python", "-c", script).stdout.splitlines()[-1])
    assert len(routes) == 6
    for path, method in routes:
        body = {"dag_id": "export"} if method == "POST" else None
        assert status(airflow, path[1:].replace("{name}", "page.js") + "?dag_id=export", None, body) == 401


def test_a_user_sees_only_their_own_dags(airflow):
    assert "hr_" in json.dumps(route(airflow, "overview"))
    seen = json.dumps(
        [route(airflow, path, "viewer") for path in ("overview", "why?dag_id=export", "overview?dag_id=hr_forecast")]
    )
    assert "hr_" not in seen
    assert "a task of another DAG" in seen
    assert [status(airflow, f"api/{name}?dag_id=hr_forecast", "viewer") for name in ("why", "graph")] == [403, 403]


def test_the_right_to_see_a_dag_is_not_the_right_to_see_its_tasks(airflow):
    paths = ("overview", "why?dag_id=export", "graph?dag_id=export")
    assert [status(airflow, f"api/{path}", "outsider") for path in paths] == [403] * 3


def test_boosting_needs_edit_rights_and_cannot_come_from_another_site(airflow):
    assert status(airflow, "api/boost", "viewer", {"dag_id": "export"}, {"X-Etlsched": "1"}) == 403
    assert status(airflow, "api/boost", "admin", {"dag_id": "export"}) == 422
    assert not airflow.sql("SELECT 1 FROM etlsched_store WHERE kind = 'boost'")


def test_the_page_in_a_browser(airflow):
    require(shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-sandbox"])
        page = browser.new_page(viewport={"width": 1440, "height": 1080}, locale="en-GB")
        page.set_default_timeout(90_000)
        expect.set_options(timeout=60_000)
        requested = []
        page.on("request", lambda request: "/etlsched/" in request.frame.url and requested.append(request.url))
        page.goto(airflow.url + "/")
        page.locator("input[name=username]").fill("admin")
        page.locator("input[name=password]").fill(airflow.password("admin"))
        page.locator("button[type=submit]").click()
        page.get_by_role("link", name="Queue", exact=True).click()
        frame = page.frame_locator("iframe")
        held = frame.locator("#queue tr", has_text="export.t")
        expect(held).to_contain_text("it would delay a reservation in pool spark, for hr_forecast.t")
        expect(frame.locator("#runs")).to_contain_text(ODD_RUN)
        expect(frame.locator("#runs .late")).to_contain_text("at risk")
        expect(frame.locator("img")).to_have_count(0)
        held.get_by_text("Why?").click()
        expect(frame.locator("#why")).to_contain_text("held by hr_payroll")

        frame.locator("#dag").select_option("load_orders")
        expect(frame.locator("#graph .node.critical")).to_have_count(3)
        expect(frame.locator("#queue tbody tr")).to_have_count(4)
        frame.get_by_text("Why?").last.click()
        expect(frame.locator("#why")).to_contain_text("in runs with less work left")
        snapshot(page, "light")
        page.emulate_media(color_scheme="dark")
        expect(frame.locator("html")).to_have_class("dark")
        frame.get_by_role("button", name="Boost", exact=True).click()
        frame.get_by_role("button", name="Undo boost").wait_for()
        snapshot(page, "dark")
        frame.get_by_role("button", name="Undo boost").click()
        frame.get_by_role("button", name="Boost", exact=True).wait_for()
        browser.close()
    assert requested
    assert all(url.startswith(airflow.url) for url in requested)
    audit = airflow.sql("SELECT event, owner, dag_id, run_id FROM log WHERE event LIKE 'etlsched%' ORDER BY id")
    assert audit == [(f"etlsched.{event}", "admin", "load_orders", "nightly") for event in ("boost", "unboost")]


def snapshot(page, name):
    if folder := os.environ.get("ETLSCHED_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


def test_a_boost_expires_and_passes_even_a_declared_priority(airflow):
    route(airflow, "boost", body={"dag_id": "report", "run_id": "stock", "seconds": 8})
    first = lambda: route(airflow, "overview?dag_id=report")["queue"][0]["run_id"]  # noqa: E731
    airflow.wait_for("the boost", lambda: first() == "stock")
    airflow.wait_for("its end", lambda: first() == "sales")

    assert "goes first" in airflow.run("etlsched", "boost", "export", "--for", "1h").stdout
    airflow.finish("export")
    assert airflow.task("hr_forecast").state == "scheduled"
    airflow.assert_never_fell_back()
