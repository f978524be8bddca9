import os
import shutil

import pytest

from demo.servers import Postgres, postgres_folder, redis


def pytest_collection_modifyitems(items):
    for item in items:
        if "live" in item.path.parts[-2:]:
            item.add_marker(pytest.mark.live)


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("ETLSCHED_FULL_SUITE") else pytest.skip)(f"{what} is not installed")


@pytest.fixture(scope="module")
def postgres():
    require(postgres_folder(), "PostgreSQL")
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module")
def broker():
    require(shutil.which("redis-server"), "Redis")
    with redis() as url:
        yield url
