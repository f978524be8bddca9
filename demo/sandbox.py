"""A real Airflow in a temporary folder, on the loopback interface."""

from __future__ import annotations

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import psutil
from sqlalchemy import create_engine, text

STOCK = "LocalExecutor"
OURS = "airflow_etlsched.LocalExecutor"

Result = TypeVar("Result")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def stop_process(process: subprocess.Popen[bytes], gently: bool = True) -> None:
    """With all its descendants, some of which leave its process group."""
    descendants = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    if gently and process.poll() is None:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    for descendant in descendants:
        with suppress(psutil.NoSuchProcess):
            descendant.kill()
    process.wait()


class Sandbox:
    def __init__(
        self, home: Path, database: str | None = None, settings: Mapping[str, str] | None = None, prefix: str = ""
    ) -> None:
        self.home = home
        self.dags = home / "dags"
        self.dags.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}{prefix}"
        database = database or f"sqlite:///{home / 'airflow.db'}"
        # The caller's own Airflow settings must never leak in: they could name a real database.
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
        self.env["AIRFLOW_HOME"] = str(home)
        self.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{self.env.get('PATH', '')}"
        self.env["no_proxy"] = self.env["NO_PROXY"] = "127.0.0.1,localhost"
        self.env |= _variables(
            {
                "database.sql_alchemy_conn": database,
                "core.load_examples": "False",
                "core.dags_are_paused_at_creation": "False",
                "core.execution_api_server_url": f"{self.url}/execution/",
                "core.simple_auth_manager_users": "admin:admin,viewer:viewer",
                "core.parallelism": "12",
                "api.host": "127.0.0.1",
                "api.port": str(self.port),
                "api.base_url": self.url,
                "api.secret_key": secrets.token_hex(32),
                "api_auth.jwt_secret": secrets.token_hex(64),
                "logging.colored_console_log": "False",
                **(settings or {}),
            }
        )
        self._engine = create_engine(
            database, connect_args={"timeout": 30} if database.startswith("sqlite") else {}, pool_pre_ping=True
        )
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._tokens: dict[str, str] = {}

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *_: object) -> None:
        for name in reversed(list(self._processes)):
            self.stop(name)
        self._engine.dispose()

    def run(
        self, *command: str, settings: Mapping[str, str] | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        env = self.env | _variables(settings or {})
        done = subprocess.run(command, env=env, cwd=self.home, capture_output=True, text=True)
        if check and done.returncode:
            raise RuntimeError(f"{' '.join(command[:4])} failed:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
        return done

    def install(self, pools: Mapping[str, int]) -> None:
        """Create the database and the pools, read the DAGs, and start the API server that workers report to."""
        self.run("airflow", "db", "migrate")
        self.start("api-server", ["airflow", "api-server"])
        for name, slots in pools.items():
            self.set_pool(name, slots)
        self.parse()
        self.wait_for("the API server", self._api_is_up, timeout=180)

    def parse(self) -> None:
        self.run("airflow", "dags", "reserialize", settings={"core.min_serialized_dag_update_interval": "0"})
        for (error,) in self.sql("SELECT stacktrace FROM import_error"):
            raise RuntimeError(error)

    def set_pool(self, name: str, slots: int, include_deferred: bool = False) -> None:
        values = {"name": name, "slots": slots, "deferred": include_deferred}
        if self.sql("SELECT 1 FROM slot_pool WHERE pool = :name", **values):
            self.sql("UPDATE slot_pool SET slots = :slots, include_deferred = :deferred WHERE pool = :name", **values)
        else:
            self.sql(
                "INSERT INTO slot_pool (pool, slots, include_deferred) VALUES (:name, :slots, :deferred)", **values
            )

    def start(self, name: str, command: Sequence[str], settings: Mapping[str, str] | None = None) -> None:
        with (self.home / f"{name}.log").open("ab") as log:
            self._processes[name] = subprocess.Popen(
                command,
                env=self.env | _variables(settings or {}),
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def start_scheduler(
        self, executor: str, settings: Mapping[str, str] | None = None, name: str = "scheduler"
    ) -> None:
        self.stop(name)
        (self.home / f"{name}.log").unlink(missing_ok=True)
        self.start(name, ["airflow", "scheduler", "--skip-serve-logs"], {"core.executor": executor, **(settings or {})})
        self.wait_for("the scheduler", lambda: "Adopting or resetting orphaned tasks" in self.log(name), timeout=180)

    def stop(self, name: str, gently: bool = True) -> None:
        if process := self._processes.pop(name, None):
            stop_process(process, gently)

    def pid(self, name: str) -> int:
        return self._processes[name].pid

    def is_running(self, name: str) -> bool:
        return name in self._processes and self._processes[name].poll() is None

    def log(self, name: str = "scheduler") -> str:
        return (self.home / f"{name}.log").read_text(errors="replace")

    def sql(self, statement: str, **values: object) -> list[Any]:
        with self._engine.begin() as connection:
            result = connection.execute(text(statement), values)
            return list(result) if result.returns_rows else []

    def wait_for(self, what: str, probe: Callable[[], Result], timeout: float = 120) -> Result:
        give_up = time.monotonic() + timeout
        while not (result := probe()):
            for name in self._processes:
                if not self.is_running(name):
                    raise RuntimeError(f"{name} died while we waited for {what}:\n{self.log(name)[-4000:]}")
            if time.monotonic() > give_up:
                raise TimeoutError(f"waited {timeout:.0f} s for {what}")
            time.sleep(0.25)
        return result

    def _api_is_up(self) -> bool:
        with suppress(OSError):
            # The workers' API sets itself up on its first request, which would add seconds to the first tasks.
            self.api("GET", "/execution/health", user=None)
            return True
        return False

    def api(
        self,
        method: str,
        path: str,
        body: object = None,
        user: str | None = "admin",
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        headers = {"Content-Type": "application/json", **(headers or {})} | (
            {"Authorization": f"Bearer {self.token(user)}"} if user else {}
        )
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            return json.loads(response.read() or "null")

    def password(self, user: str) -> str:
        return str(json.loads((self.home / "simple_auth_manager_passwords.json.generated").read_text())[user])

    def token(self, user: str) -> str:
        if user not in self._tokens:
            login = {"username": user, "password": self.password(user)}
            self._tokens[user] = self.api("POST", "/auth/token", login, user=None)["access_token"]
        return self._tokens[user]

    def trigger(self, dag_id: str, run_id: str, **options: object) -> None:
        self.api("POST", f"/api/v2/dags/{dag_id}/dagRuns", {"dag_run_id": run_id, "logical_date": None, **options})


def _variables(settings: Mapping[str, str]) -> dict[str, str]:
    return {f"AIRFLOW__{key.replace('.', '__').upper()}": value for key, value in settings.items()}


def seconds(moment: datetime | str) -> float:
    """SQLite hands back times as text, in UTC."""
    return (datetime.fromisoformat(moment + "+00:00") if isinstance(moment, str) else moment).timestamp()
