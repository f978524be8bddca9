"""What Airflow discovers on installation. It runs before configuration is read, so it imports nothing."""

from __future__ import annotations

from typing import Any

# name: (type, default, description)
OPTIONS = {
    "mode": ("string", "on", "``on`` schedules. ``shadow`` only records how it would differ. ``off`` does nothing."),
    "attach": ("boolean", "False", "Work under whichever executor is configured, in place of naming one of ours."),
    "policy": ("string", "default", "The scheduling policy; ``etlsched compare --help`` lists them."),
    "objectives": (
        "string",
        "turnaround",
        "For ``adaptive``: weights of turnaround, throughput, memory and lateness, as ``memory=1,lateness=3``.",
    ),
    "selector": ("string", "trial", "How the ``adaptive`` policy chooses: ``trial`` or ``roulette``."),
    "seed": ("integer", "0", "For the roulette wheel."),
    "max_delay": (
        "string",
        "10%% + 2m",
        "How much later than under stock Airflow a run may end: a share of its time, a duration, both, or ``off``.",
    ),
    "max_wait": ("string", "2h", "A run that has had work ready and none running for this long goes next."),
    "pools": ("string", "", "Comma-separated pools to manage; the rest keep stock ordering. Empty means all."),
    "interchangeable_pools": (
        "string",
        "",
        'JSON: pools that can run each other\'s tasks, as ``{"fast": {"speed": 2, "queue": "big"}, "slow": {}}``, '
        "or a list of such groups.",
    ),
    "hints_file": (
        "string",
        "",
        "A YAML file of hints by DAG, task or tag, for DAGs that one cannot edit. It is read again when it changes. "
        "A relative path starts at ``$AIRFLOW_HOME``.",
    ),
    "time_budget": ("string", "2s", "If planning takes longer than this, stock ordering takes over for a while."),
    "chunk_folder": (
        "string",
        "",
        "Where ``for_every`` keeps chunks: a path or object storage URL that all workers share. "
        "Empty means ``$AIRFLOW_HOME/etlsched-chunks``.",
    ),
    "stalled_after": ("string", "2m", "No task is moved to a pool whose queued tasks have not started for this long."),
}


def get_provider_info() -> dict[str, Any]:
    options = {
        name: {"description": text, "version_added": None, "type": kind, "example": None, "default": default}
        for name, (kind, default, text) in OPTIONS.items()
    }
    return {
        "package-name": "airflow-etlsched",
        "name": "etlsched",
        "description": "Duration-aware scheduling: DAG runs finish sooner on the same workers.",
        "config": {"etlsched": {"description": "Settings of the airflow_etlsched executors.", "options": options}},
        "cli": ["airflow_etlsched.cli.airflow_cli.airflow_commands"],
    }
