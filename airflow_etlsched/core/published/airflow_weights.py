"""Stock Airflow's order: the heaviest weight first, then the oldest logical date."""

from __future__ import annotations

from functools import lru_cache

from ..model.analysis import job_weight, stock_weights
from ..model.run import DONE, Job, Run
from ..queue.lanes import Claim, Lane
from ..queue.ordering import Ordering

_weights = lru_cache(maxsize=1024)(stock_weights)


class AirflowWeights(Ordering):
    """Each DAG under its own weight rule."""

    def weight(self, job: Job) -> int:
        return job_weight(job)

    def build(self, run: Run) -> list[Lane]:
        # Airflow leaves the remaining ties to its database; here they go by the order of declaration.
        lane = Lane(run, (run.date, run.position, *run.key))
        jobs = (job for job in run.jobs if job.status != DONE)
        return [self.fill(lane, [Claim(0, -self.weight(job), 0.0, (job.task.index, job.name), job) for job in jobs])]


class UpstreamWeights(AirflowWeights):
    def weight(self, job: Job) -> int:
        return _weights(job.run.dag, "upstream")[job.task]


class AbsoluteWeights(AirflowWeights):
    def weight(self, job: Job) -> int:
        return job.task.weight
