"""One queue for each storage, which is a pool here (Tokareva, 2021). A request is a task."""

from __future__ import annotations

from ..model.run import Job
from .parts import ByJob, Key


class FirstIn(ByJob):
    def key(self, job: Job) -> Key:
        return job.since, 0.0


class LastIn(ByJob):
    def key(self, job: Job) -> Key:
        return -job.since, -job.run.arrival


class ShortestJob(ByJob):
    def key(self, job: Job) -> Key:
        return dict(job.choices).get(job.task.pool, job.shortest), job.since
