"""One pool: its slots, who holds them and until when, and how wide the jobs waiting for it are."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterator

from .run import Job, JobKey


class Pool:
    __slots__ = ("_on_time", "capacity", "free", "last_wide_start", "name", "overdue", "ready_widths")

    def __init__(self, name: str, capacity: float) -> None:
        self.name = name
        self.capacity = capacity
        self.free = capacity
        self.ready_widths: dict[int, int] = {}  # how many ready jobs of each width could use it
        self.last_wide_start: dict[int, float] = {}  # by width, for jobs of several slots
        # Both are in order of expected end, so a plan reads only the first few of a thousand running jobs.
        self._on_time: list[tuple[float, JobKey, Job]] = []
        self.overdue: list[tuple[float, JobKey, Job]] = []

    def occupy(self, job: Job) -> None:
        self.free -= job.slots
        # A sensor may be waiting for the very job that a reservation holds back, so no plan counts on its slots.
        if not job.task.polls:
            insort(self._on_time, (job.since + job.estimate, job.key, job))

    def vacate(self, job: Job) -> None:
        self.free += job.slots
        if not job.task.polls:
            on_time = self._on_time
            position = bisect_left(on_time, (job.since + job.estimate, job.key))
            if position < len(on_time) and on_time[position][2] is job:
                del on_time[position]
            else:
                del self.overdue[bisect_left(self.overdue, (-job.since, job.key))]

    def owes_a_turn(self, slots: int, since: float) -> bool:
        """Jobs of this width need several slots, and none has started since then."""
        return slots > 1 and self.last_wide_start.get(slots, since) <= since

    def releases(self, now: float) -> Iterator[tuple[float, Job]]:
        """The running jobs, each with `Job.seconds_left`, soonest first."""
        on_time, overdue = self._on_time, self.overdue
        if on_time and on_time[0][0] < now:
            late = bisect_left(on_time, (now,))
            for _, key, job in on_time[:late]:
                insort(overdue, (-job.since, key, job))
            del on_time[:late]
        position, count = 0, len(on_time)
        for _, _, job in overdue:
            left = job.seconds_left(now)
            while position < count and on_time[position][0] - now <= left:
                yield on_time[position][0] - now, on_time[position][2]
                position += 1
            yield left, job
        for position in range(position, count):  # noqa: B020
            yield on_time[position][0] - now, on_time[position][2]


class Pools(dict[str, Pool]):
    """A pool that does not exist has no slots."""

    def __missing__(self, name: str) -> Pool:
        pool = self[name] = Pool(name, 0)
        return pool
