import pytest
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, task_group

from airflow_etlsched.core.model.run import DONE, PARKED, PENDING, READY, RUNNING

from .serialized import NOW, at, bash, blueprint_of, row, view_of


@pytest.fixture(scope="module")
def chain():
    with DAG("d") as dag:
        bash("a", 60) >> EmptyOperator(task_id="empty") >> bash("b", {"default_pool": 30, "other": 20})
    return blueprint_of(dag)


def job(view, name):
    return next(each for each in view.run.jobs if each.name == name)


@pytest.mark.parametrize(
    ("state", "status"),
    [
        ("scheduled", READY),
        ("queued", RUNNING),
        ("running", RUNNING),
        ("deferred", PARKED),
        ("up_for_retry", PENDING),
        ("failed", DONE),
        (None, PENDING),
    ],
)
def test_a_rows_state_gives_its_jobs_status(chain, state, status):
    view = view_of(chain, [row("a", state, since=-10, priority_weight=7)])
    assert (job(view, "a").status, job(view, "a").weight, bool(view.rows)) == (status, 7, status == READY)


def test_a_finished_job_has_its_time_on_a_worker_and_its_time_deferred(chain):
    a = job(view_of(chain, [row("a", "success", since=-100, queued=-130, started=-500, resumed=-200)]), "a")
    assert (a.pool, a.estimate, a.took, a.ended) == ("default_pool", 60, 30, NOW - 100)
    assert (a.first_started, a.delay) == (NOW - 500, 300)


def test_work_from_before_a_run_was_cleared_takes_no_time(chain):
    assert job(view_of(chain, [row("a", "success", since=-5000, queued=-5060)]), "a").took == 0


def test_a_rescheduled_sensor_has_waited_since_its_first_poke(chain):
    poked = row("a", "up_for_reschedule", since=-5)
    a = job(view_of(chain, [poked], {poked.id: NOW - 400}), "a")
    assert (a.first_started, a.delay) == (NOW - 400, 400)


@pytest.mark.parametrize(("ended", "status"), [(-1, READY), (-6, PENDING)])
def test_a_slot_is_kept_briefly_for_a_successor_that_airflow_has_yet_to_schedule(chain, ended, status):
    view = view_of(chain, [row("a", "success", since=ended, queued=-60), row("empty"), row("b")])
    assert (job(view, "b").status, view.rows) == (status, {})


def test_in_a_mapped_group_that_successor_is_the_instance_with_the_same_index():
    with DAG("d") as dag:
        task_group(group_id="g")(lambda item: bash("a") >> bash("b")).expand(item=[0, 1])
    rows = [row("g.a", "success", since=-1, map_index=0), row("g.a", "scheduled", map_index=1)]
    view = view_of(blueprint_of(dag), [*rows, row("g.b", map_index=0), row("g.b", map_index=1)])
    assert [each.status for each in view.run.jobs] == [DONE, READY, READY, PENDING]


def test_rows_that_we_cannot_plan_for_are_left_to_airflow(chain):
    rows = [row("removed_since", "scheduled"), row("a", "scheduled")]
    view = view_of(chain, rows, is_ours=lambda row: False)
    assert (view.unknown, view.rows) == (rows, {})


def test_a_paused_run_wants_no_slot_and_is_promised_nothing(chain):
    view = view_of(chain, [row("a", "scheduled")], paused=True)
    assert (job(view, "a").status, view.unknown, view.run.speculative) == (PENDING, [], True)


@pytest.mark.parametrize(("pool", "choices"), [("default_pool", ["other", "default_pool"]), ("routed", ["routed"])])
def test_a_task_stays_in_a_pool_that_a_cluster_policy_chose(chain, pool, choices):
    view = view_of(chain, [row("b", "scheduled", pool=pool)])
    assert [name for name, _ in job(view, "b").choices] == choices


@pytest.mark.parametrize(
    ("previous_queued", "previous_end", "arrival"),
    [(-4000, -101, -1000), (-700, -101, -700), (-4000, -3000, -100), (None, None, -100)],
    ids=["held by max_active_runs", "catching up", "paused meanwhile", "the first"],
)
def test_a_scheduled_run_arrives_when_stock_airflow_could_have_created_it(
    chain, previous_queued, previous_end, arrival
):
    previous = {"previous_queued_at": at(previous_queued), "previous_end_date": at(previous_end)}
    view = view_of(chain, [], run_after=at(-1000), queued_at=at(-100), start_date=at(-99), **previous)
    assert view.run.arrival == NOW + arrival
