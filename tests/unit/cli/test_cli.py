import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from airflow_etlsched.cli.commands import POLICY_HELP
from airflow_etlsched.cli.main import main
from airflow_etlsched.core.policies import POLICIES
from airflow_etlsched.simulation.replay import play, play_all
from airflow_etlsched.simulation.scenario import load_scenario
from tests.builders import chain, dag, document, run, single, stream, task

EXAMPLE = str(Path(__file__).parents[3] / "examples" / "midnight.yaml")
SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.fixture
def save(tmp_path):
    def write(content, name="scenario.json"):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return str(tmp_path / name)

    return write


@pytest.fixture
def etlsched(capsys):
    def call(*arguments):
        assert main([*arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return call


def test_simulate_prints_the_figures_and_writes_the_schedule(save, etlsched, tmp_path):
    path = save(document(2, [dag("a", *chain(10, 20)), single("b", 10, pool_slots=2, priority_weight=2)]))
    figures = etlsched("simulate", path, "--schedule", str(tmp_path / "out.json"))
    assert {name: figures[name] for name in ("mean_turnaround", "p95_turnaround", "worst_turnaround", "makespan")} == {
        "mean_turnaround": 25,
        "p95_turnaround": 40,
        "worst_turnaround": 40,
        "makespan": 40,
    }
    assert (figures["slr"], figures["utilisation"]) == (pytest.approx((40 / 30 + 1) / 2), 50 / 80)
    first = json.loads((tmp_path / "out.json").read_text())[0]
    assert first == {
        "dag_id": "b",
        "run_id": "r",
        "task_id": "t",
        "pool": "default_pool",
        "start": 0,
        "end": 10,
        "slots": 2,
    }


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("simulate", "mean turnaround"),
        ("compare", "airflow-upstream"),
        ("inspect", "extract > part3 > join"),
        ("replay", "DAGs that win: 1"),
    ],
)
def test_each_offline_command_runs_without_importing_airflow(command, shown):
    script = "import sys; sys.modules['airflow'] = None; from airflow_etlsched.cli.main import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", script, command, EXAMPLE], capture_output=True, text=True, check=True)
    assert shown in done.stdout


def test_help_names_every_policy():
    assert set(POLICY_HELP.replace(" or ", ", ").split(", ")) == set(POLICIES)


def test_rows_flow_through_selectivity_into_durations(save, etlsched):
    tasks = [
        task("a", 5, rows=1000, cost_per_row=0.01, selectivity=0.1),
        task("b", 1, rows=50),
        task("c", 2, "a", "b", cost_per_row="1s"),
    ]
    (found,) = etlsched("inspect", save(document(1, [dag("d", *tasks)])))
    assert {each["task_id"]: each["cost"]["default_pool"] for each in found["tasks"]} == {"a": 15, "b": 1, "c": 152}
    bigger = document(1, [dag("d", *tasks)], [run("d", rows={"a": 2000})])
    assert etlsched("simulate", save(bigger))["makespan"] == 25 + 1 + 252


def test_overheads_pauses_skips_and_max_active_runs(save, etlsched):
    runs = stream("d", 0, 2, instances={"t1": []}, pauses={"t0": 100})
    doc = document(9, [dag("d", *chain(10, 999, 10), max_active_runs=1)], runs, overhead={"launch": 1, "handover": 2})
    assert etlsched("simulate", save(doc))["makespan"] == 2 * (13 + 100 + 13)


def one_task(**options):
    return document(2, [dag("d", {"task_id": "t", "cost": 1} | options)])


BAD = {
    "DAG 'd', cycle: a -> b -> a": document(1, [dag("d", task("a", 1, "b"), task("b", 1, "a"))]),
    "DAG 'd', cycle: t -> t": one_task(upstream=["t"]),
    "cycle through waits_for": document(1, [single(a, 1, waits_for=[{"dag_id": b}]) for a, b in ("xy", "yx")]),
    "DAG 'd', task 't': unknown pool 'gpu'": one_task(pool="gpu"),
    "DAG 'd', task 't': unknown pool 'tpu'": one_task(cost={"default_pool": 1, "tpu": 1}),
    "DAG 'd', task 't': unknown upstream 'x'": one_task(upstream=["x"]),
    "task 't': pool_slots is 3, wider than any pool": one_task(pool_slots=3),
    "task 't': cost: -1 must be": one_task(cost=-1),
    "task 't': cost: 'inf' must be": one_task(cost="inf"),
    "task 't': cost: nan must be": one_task(cost=float("nan")),
    "task 't': cost: inf must be": json.dumps(one_task(cost=7)).replace("7", "1e999"),
    "task 't': cost: True is not a duration": one_task(cost=True),
    "task 't': cost: '1:30' could be hours or minutes": one_task(cost="1:30"),
    "task 't': deadline: '25:00' is not a time of day": one_task(deadline="25:00"),
    "DAG 'd', task 't': unknown key 'pool_slot'; did you mean 'pool_slots'?": one_task(pool_slot=1),
    "DAG 'd', task 't', pool_slots: Expected `int` >= 1": one_task(pool_slots=0),
    "waits_for names unknown DAG 'x'": one_task(waits_for=[{"dag_id": "x", "task_id": "t"}]),
    "task 't' is defined twice": document(1, [dag("d", task("t", 1), task("t", 1))]),
    "run 'r' of DAG 'x': unknown DAG": document(1, [single("d", 1)], [run("x")]),
    "run 'r' of DAG 'd': unknown task 'u'": document(1, [single("d", 1)], [run("d", duration_factor={"u": 2})]),
    "run 'r' of DAG 'd': arrival: -5": document(1, [single("d", 1)], [run("d", -5)]),
    "which has no run 'r'": document(1, [single("a", 1), single("b", 1, waits_for=[{"dag_id": "a"}])], [run("b")]),
    "the scenario has no runs": document(1, [single("d", 1)], []),
    "'runs' is missing": {"pools": [], "dags": []},
    "expected a mapping with pools, dags and runs": [1],
    "(line 2)": '{"pools":\n [}',
    "the file is empty": "",
    "not UTF-8": b"\xff\xfe{\x00",
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_scenario_gets_one_line_naming_the_place(save, capsys, message):
    assert main(["simulate", save(BAD[message])]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pools: [\n", "line 2: not valid YAML"),
        ("pools: []\npools: []\n", "line 2: key 'pools' is given twice"),
        ("[" * 100_000, "nest"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40)),
            "more than the limit",
        ),
        ("pools: !!python/name:os.getcwd\n", "not valid YAML"),
    ],
    ids=["syntax", "twice", "deep", "aliases", "tag"],
)
def test_bad_yaml(save, capsys, text, message):
    assert main(["simulate", save(text, "s.yaml")]) == 2
    assert message in capsys.readouterr().err


def test_yaml_is_read_as_people_type_it(save, etlsched):
    text = """\ufeffpools: [{name: default_pool, slots: 1}]
dags:
  - dag_id: 2027
    tasks:
      - &first {task_id: no, cost: 1e3, deadline: 18:30, blocking: Yes}
      - {<<: *first, task_id: 010, upstream: no, cost: 1h 30m}
runs: [{dag_id: 2027, run_id: 2027-01-04, arrival: 16h, run_type: Manual}]
"""
    figures = etlsched("simulate", save(text.replace("\n", "\r\n"), "s.YML"))
    assert (figures["makespan"], figures["deadlines_met"]) == (6400, 2)


def test_the_input_is_never_overwritten(save, capsys):
    path = save(one_task())
    assert main(["simulate", path, "--schedule", path]) == 2
    assert json.loads(Path(path).read_text()) == one_task()


def test_names_stay_text_in_the_report_and_on_the_terminal(save, capsys, tmp_path):
    name = "</script><img src=x>[bold]\x1b[2J"
    path = save(document({name: 1}, [dag(name, task(name, 1, pool=name))], [run(name, run_id=name)]))
    assert main(["compare", path, "--html", str(tmp_path / "r.html")]) == 0
    assert "<img" not in (tmp_path / "r.html").read_text()
    assert main(["inspect", path]) == 0
    shown = capsys.readouterr().out
    assert "[bold]\\x1b" in shown
    assert "\x1b" not in shown


class TestReplay:
    def history(self, slots=1):
        dags = [dag("long", *chain(300, 300, measured=True)), single("short", 10, measured=True)]
        runs = [run(name, day * 1000, f"day{day}") for day in range(10) for name in ("long", "short")]
        return document(slots, dags, runs, learn=True)

    def test_the_policy_knows_only_what_had_been_learned(self, save, etlsched):
        unknown = self.history() | {"dags": [single("long", 600, measured=True), single("short", 10, measured=True)]}
        result = etlsched("replay", save(unknown))
        assert result["stock"]["mean_turnaround"] == 605
        assert result["once_learned"]["mean_turnaround"] == 310
        assert result["ours"]["mean_turnaround"] == (605 + 9 * 310) / 10
        assert [each["name"] for each in result["dags"]] == ["short", "long"]

    def test_it_says_when_and_why_there_is_no_gain(self, save, etlsched):
        assert "tasks hardly wait for slots" in " ".join(etlsched("replay", save(self.history(5)))["summary"])
        alike = document(1, [single("d", 10)], stream("d", 0, 5))
        assert "of similar size" in " ".join(etlsched("replay", save(alike))["summary"])

    def test_what_ifs(self, save, etlsched):
        path = save(self.history())
        assert (
            etlsched("replay", path, "--pool", "default_pool=2", "--policy", "airflow")["ours"]["mean_turnaround"]
            == 305
        )
        assert main(["replay", path, "--pool", "other=2"]) == 2

    def test_slots_that_could_be_given_up(self, save, etlsched):
        wide = dag("big", *(task(f"a{n}", 100) for n in range(8)), task("z", 100, *(f"a{n}" for n in range(8))))
        runs = [run("big"), *stream("small", 0, 8), run("tail")]
        result = etlsched("replay", save(document(8, [wide, single("small", 1), single("tail", 900)], runs)))
        assert result["smallest"]["pools"]["default_pool"] < 8

    def test_a_history_exported_in_format_1_still_opens(self, etlsched):
        result = etlsched("replay", str(SAMPLES / "history-1.json"))
        assert result["stock"]["runs"] == len(json.loads((SAMPLES / "history-1.json").read_text())["runs"])


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def interrupted(path, content):
        path.write_text("half")
        raise KeyboardInterrupt

    (tmp_path / "out.json").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", interrupted)
    assert main(["simulate", EXAMPLE, "--schedule", str(tmp_path / "out.json")]) == 130
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.json": "old"}


def test_policies_played_side_by_side_give_what_each_gives_alone(monkeypatch):
    monkeypatch.setattr("airflow_etlsched.simulation.parallel.WORTH_A_PROCESS", 0)
    trials = [(load_scenario(Path(EXAMPLE)), POLICIES[name]) for name in ("airflow", "mcmsp", "default")]
    assert [result.outcome for result in play_all(trials)] == [play(*trial).outcome for trial in trials]


def test_version_is_the_projects(capsys):
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    with pytest.raises(SystemExit) as stop:
        main(["--version"])
    assert (stop.value.code, capsys.readouterr().out) == (0, f"etlsched {project['version']}\n")
