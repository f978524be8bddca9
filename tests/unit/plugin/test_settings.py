import os
import subprocess
import sys

import pytest

from airflow_etlsched.core.errors import InputError
from airflow_etlsched.plugin.settings import read_settings

from .conftest import ENVIRONMENT

READ = "from airflow_etlsched.plugin.settings import read_settings; print(read_settings().policy.max_delay)"


@pytest.mark.parametrize(("text", "expected"), [("", "10% + 2m"), ("25%", "25% + 0m"), ("off", "off")])
def test_max_delay(monkeypatch, text, expected):
    monkeypatch.setitem(os.environ, "AIRFLOW__ETLSCHED__MAX_DELAY", text)
    assert str(read_settings().policy.max_delay) == expected


def test_a_max_delay_that_cannot_be_read_is_named(monkeypatch):
    monkeypatch.setitem(os.environ, "AIRFLOW__ETLSCHED__MAX_DELAY", "soon")
    with pytest.raises(InputError, match=r"\[etlsched\] max_delay: 'soon'"):
        read_settings()


@pytest.mark.parametrize("text", ["20% + 1m", "20%% + 1m"])
def test_a_percent_sign_in_airflow_cfg_may_be_single_or_double(tmp_path, text):
    (tmp_path / "airflow.cfg").write_text(f"[etlsched]\nmax_delay = {text}\n")
    environment = ENVIRONMENT | {"AIRFLOW_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", READ], env=environment, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1:] == ["20% + 1m"], done.stderr
