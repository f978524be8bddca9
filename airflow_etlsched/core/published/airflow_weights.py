"""Stock Airflow's order: the heaviest weight first, then the oldest run."""

from __future__ import annotations

from functools import lru_cache

from ..model.analysis import stock_weights
from ..model.run import DONE, Run
from ..queue.ordering import Lane, Queue

_weights = lru_cache(maxsize=1024)(stock_weights)


class DownstreamWeights(Queue):
    rule = "downstream"

    def build(self, run: Run) -> list[Lane]:
        weights = _weights(run.dag, self.rule)
        # Airflow leaves the remaining ties to its database; here they go by the order of declaration.
        lane = Lane(run, (run.arrival, run.position, *run.key))
        lane.fill(
            [(-weights[job.task], 0.0, (job.task.index, job.name), job) for job in run.jobs if job.status != DONE]
        )
        return [lane]


class UpstreamWeights(DownstreamWeights):
    rule = "upstream"


class AbsoluteWeights(DownstreamWeights):
    rule = "absolute"
