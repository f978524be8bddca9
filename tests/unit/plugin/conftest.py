"""These tests import Airflow, which reads its configuration at that moment. They open no database."""

import atexit
import os
import shutil
import tempfile
from unittest.mock import patch

HOME = tempfile.mkdtemp(prefix="etlsched-unit-")
atexit.register(shutil.rmtree, HOME, ignore_errors=True)

# The caller's own settings could name a real installation.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
with patch.dict(os.environ, ENVIRONMENT | {"AIRFLOW_HOME": HOME}, clear=True):
    import airflow.models.dagrun
    import airflow.sdk
    import airflow.serialization.serialized_objects  # noqa: F401
