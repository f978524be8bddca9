"""The manual's examples. The ETL tools' pages have their own tests."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from airflow_etlsched.cli.main import main, parser
from demo.sandbox import Sandbox

ROOT = Path(__file__).parents[2]
EVERY_PAGE = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [page for page in EVERY_PAGE if page.stem not in ("diff", "for-every", "pipeline")]
IN_AIRFLOW = """
import sys
from airflow.configuration import conf
from airflow.executors.executor_loader import ExecutorLoader
from airflow.sdk import DAG, task
from airflow_etlsched.estimates.params import hints_from_params
from airflow_etlsched.plugin.settings import read_settings

orders = kept = []
for example in sys.argv[1:]:
    if example.startswith("["):
        conf.read_string(example)
    else:
        exec(example)
with DAG("d", default_args=default_args):
    hints, problems = hints_from_params(clean().operator.params, {})
settings = read_settings()
print(ExecutorLoader.import_default_executor_cls()[0].__module__, hints.cost, problems)
print(settings.speeds, settings.policy.adaptation.weights)
"""


def examples(*languages):
    return [
        text
        for page in PAGES
        for kind, text in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.S)
        if kind in languages
    ]


COMMANDS = [
    shlex.split(line, comments=True)[1:]
    for text in examples("sh")
    for line in text.splitlines()
    if line.startswith("etlsched")
]


@pytest.mark.parametrize("arguments", COMMANDS, ids=" ".join)
def test_a_command_parses_and_runs_if_it_needs_no_airflow(arguments, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(ROOT / "tests" / "samples" / "history-1.json", tmp_path / "history.json")
    monkeypatch.chdir(tmp_path)
    args = parser().parse_args(arguments)
    assert args.command.name == arguments[0]
    if args.command.name in ("inspect", "experiment") or getattr(args, "scenario", None):
        assert main(arguments) == 0


@pytest.mark.live
def test_the_settings_and_python_examples_work_in_airflow(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    with Sandbox(tmp_path) as airflow:
        printed = airflow.run(sys.executable, "-c", IN_AIRFLOW, *examples("ini", "python")).stdout.splitlines()
    assert printed[-2:] == [
        "airflow_etlsched.plugin.executors.local 300.0 {}",
        "[{'fast': 2.0, 'slow': 1.0}] {'turnaround': 0.75, 'memory': 0.25}",
    ]


@pytest.mark.parametrize("page", EVERY_PAGE, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    ):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
