"""Whatever a user types, our readers give a value or an InputError."""

import json
from contextlib import contextmanager
from datetime import time
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from airflow_etlsched.core.errors import InputError
from airflow_etlsched.core.objectives import read_weights
from airflow_etlsched.core.parsing import MAX_NUMBER
from airflow_etlsched.core.policies import POLICIES
from airflow_etlsched.estimates.hints import READERS
from airflow_etlsched.simulation.files import RunSpec, TaskSpec
from airflow_etlsched.simulation.replay import play
from airflow_etlsched.simulation.scenario import load_scenario

EXAMPLE = (Path(__file__).parents[2] / "examples" / "midnight.yaml").read_text()
PIECES = [*"0159 .,:;=-+eE\t\n٣²", "h", "m", "s", "d", "w", "y", "mo", "ms", "pm", "inf", "nan", "9" * 20, "memory"]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | st.text(max_size=10)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | texts | st.sampled_from(["load", "join", "query"])
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(scalars.map(str), inner, max_size=2),
    max_leaves=4,
)


@contextmanager
def refusal_allowed(unless):
    """Each test has an input that must be accepted, or it would pass if all were refused."""
    try:
        yield
    except InputError:
        if unless:
            raise


@pytest.mark.parametrize("hint", READERS)
@settings(max_examples=400)
@given(value=values)
@example(value="1")
def test_a_hint_is_in_range_or_refused(hint, value):
    with refusal_allowed(unless=value == "1"):
        found = READERS[hint](value)
        assert all(
            isinstance(each, time) or 0 <= each <= MAX_NUMBER
            for each in (found.values() if isinstance(found, dict) else [found])
        )


@settings(max_examples=400)
@given(text=texts)
@example(text="3")
def test_weights_add_up_or_are_refused(text):
    with refusal_allowed(unless=text == "3"):
        assert sum(read_weights(f"lateness={text}").values()) == pytest.approx(1)


def plays_or_is_refused(path, policy, is_sound=False):
    with refusal_allowed(unless=is_sound):
        scenario = load_scenario(path)
        assert play(scenario, POLICIES[policy]).outcome.ends.keys() == scenario.arrivals.keys()


@settings(max_examples=500)
@given(data=st.data(), policy=st.sampled_from(list(POLICIES)), value=values)
def test_a_scenario_with_any_value_anywhere(tmp_path_factory, data, policy, value):
    document = yaml.safe_load(EXAMPLE) | {"overhead": {}, "objectives": [{"memory": 1}]}
    places = [(document, key) for key in (*document, "parallelism", "learn", "max_delay")]
    places += [(document["overhead"], key) for key in ("launch", "handover", "estimate")]
    places += [(document["objectives"][0], key) for key in ("at", "memory")]
    places += [(document["pools"][0], "slots"), (document["dags"][0], "max_active_tasks")]
    places += [(document["dags"][0]["tasks"][n], key) for key in TaskSpec.__struct_fields__ for n in (0, 5)]
    places += [(document["runs"][0], key) for key in RunSpec.__struct_fields__]
    holder, key = places[data.draw(st.integers(0, len(places) - 1))]
    path = tmp_path_factory.getbasetemp() / "fuzz.json"
    if value is None:
        path.write_text(json.dumps(document))
        plays_or_is_refused(path, policy, is_sound=True)
    holder[key] = value
    path.write_text(json.dumps(document))
    plays_or_is_refused(path, policy)


@settings(max_examples=400)
@given(
    at=st.integers(0, len(EXAMPLE)),
    cut=st.integers(0, 9),
    text=texts
    | st.sampled_from(["&a ", "*a", "<<: ", "!!int ", "!!binary ", "!!timestamp ", "!!bool ", "? ", "[", "{", "---\n"]),
)
@example(at=0, cut=0, text="")
def test_yaml_with_a_slip_anywhere(tmp_path_factory, at, cut, text):
    path = tmp_path_factory.getbasetemp() / "fuzz.yaml"
    path.write_text(EXAMPLE[:at] + text + EXAMPLE[at + cut :], encoding="utf-8")
    plays_or_is_refused(path, "default", is_sound=not cut and not text)
