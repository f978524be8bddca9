"""Throwaway PostgreSQL and Redis servers on the loopback interface, for tests and benchmarks."""

from __future__ import annotations

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .sandbox import free_port, stop_process


def postgres_folder() -> Path | None:
    on_path = shutil.which("pg_ctl")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    return found[-1].parent if found else None


class Postgres:
    def __init__(self) -> None:
        self._port = free_port()
        self._password = secrets.token_hex(16)
        self._home = Path(tempfile.mkdtemp(prefix="etlsched-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        self.url = f"postgresql+psycopg2://airflow:{self._password}@127.0.0.1:{self._port}/postgres"

    def __enter__(self) -> Postgres:
        (self._home / "password").write_text(self._password)
        if self._user:
            shutil.chown(self._home, self._user)
        self._run("initdb", "-D", "data", "-U", "airflow", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8")
        self.control("start")
        return self

    def __exit__(self, *_: object) -> None:
        self.control("stop")
        shutil.rmtree(self._home)

    def control(self, action: str) -> None:
        options = f"-p {self._port} -h 127.0.0.1 -k '' -c fsync=off -c max_connections=200"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-m", "fast", "-w", "-o", options, action)

    def _run(self, program: str, *arguments: str) -> None:
        command = [f"{postgres_folder()}/{program}", *arguments]
        subprocess.run(command, cwd=self._home, user=self._user, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def redis() -> Iterator[str]:
    port, password = free_port(), secrets.token_hex(16)
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--requirepass", password]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True)
    try:
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        yield f"redis://:{password}@127.0.0.1:{port}/0"
    finally:
        stop_process(process)
