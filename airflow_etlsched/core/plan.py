"""A decision: the jobs to start and where, the reservations, and what they leave for the next job."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .capacity.reservations import Booking, Reservation
from .default.sensors import Pollers
from .model.run import READY, Job, Run
from .state import State, instance_limits

if TYPE_CHECKING:
    from .policies import Policy


class _Bookings(dict[str, Booking]):
    __slots__ = ("policy", "state")

    policy: Policy
    state: State

    def __missing__(self, name: str) -> Booking:
        booking = self[name] = Booking(self.state.pools[name], self.state, self.policy)
        return booking


class Plan:
    """Never changes the state: Airflow may admit only a part of it."""

    __slots__ = (
        "_instances",
        "_pollers",
        "_polling",
        "_real_work",
        "bookings",
        "free_workers",
        "gap_fills",
        "open",
        "policy",
        "run_load",
        "starts",
        "state",
    )

    _real_work: dict[tuple[str | None, float], bool]  # set with `_pollers`

    def __init__(self, state: State, policy: Policy) -> None:
        self.state = state
        self.policy = policy
        self.starts: dict[Job, tuple[str, float]] = {}  # pool and estimated seconds, in the order chosen
        self.gap_fills: list[Job] = []  # the starts that pass a reservation
        self.free_workers = state.free_workers
        self.bookings = _Bookings()
        self.bookings.state, self.bookings.policy = state, policy
        self.open: dict[str, Booking] = {}  # the pools in which something may still start
        for pool in state.wanted if state.free_workers > 0 else ():
            if pool.free > 0 and pool.free >= min(pool.ready_widths):
                self.open[pool.name] = self.bookings[pool.name] = Booking(pool, state, policy)
        self.run_load: dict[Run, int] = {}  # starts and reservations
        self._instances: dict[tuple[str, ...], int] = {}
        self._polling = state.polling
        self._pollers: Pollers | None = None

    def reservations(self) -> dict[Job, Reservation]:
        return {held.job: held for booking in self.bookings.values() for held in booking.reservations()}

    def reservation_of(self, job: Job) -> Reservation | None:
        own = (held for pool, _ in job.choices for held in self.bookings[pool].reservations() if held.job is job)
        return next(own, None)

    def run_is_full(self, run: Run) -> bool:
        return run.running + self.run_load.get(run, 0) >= run.dag.max_active_tasks

    def task_is_full(self, job: Job) -> bool:
        active = self.state.active_instances
        return any(active.get(key, 0) + self._instances.get(key, 0) >= limit for key, limit in instance_limits(job))

    def sensor_must_wait(self, job: Job) -> bool:
        if not (job.task.polls and self.policy.cautious):
            return False
        if self._pollers is None:
            self._pollers, self._real_work = Pollers(self.state, self._polling), {}
        if self._pollers.would_crowd_its_target(job, self.policy.max_wait):
            return True
        # What a sensor for a file or a row waits for cannot be seen, and may be any task that is ready.
        return (
            self.state.now - job.since < self.policy.max_wait
            and not job.run.is_short_of_time(self.state.now)
            and any(self._real_work_could_use(*last) for last in self._pollers.would_take_the_last(job))
        )

    def _real_work_could_use(self, pool: str | None, slots: float) -> bool:
        """None stands for the last worker."""
        if (pool, slots) not in self._real_work:
            runs = (run for run in self.state.runs.values() if run.ready and not self.run_is_full(run))
            ready = (job for run in runs for job in run.jobs if job.status == READY and not job.task.polls)
            self._real_work[pool, slots] = any(
                job.slots <= (self.state.pools[name].free if pool is None else slots * (name == pool))
                for job in ready
                if not self.task_is_full(job)
                for name, _ in job.choices
            )
        return self._real_work[pool, slots]

    def start_or_wait(self, job: Job, booking: Booking, seconds: float) -> None:
        if job.slots <= booking.free and booking.pool.name in self.open and booking.fits(job.slots, seconds):
            self.start(job, booking, seconds)
        else:
            self.wait(job, booking, seconds)

    def start(self, job: Job, booking: Booking, seconds: float) -> None:
        pool = booking.pool.name
        self.starts[job] = (pool, seconds)
        if booking.has_reservations:
            self.gap_fills.append(job)
        booking.start(job, seconds)
        self.free_workers -= 1
        if self.free_workers <= 0:
            self.open.clear()
        elif booking.free <= 0 or booking.free < min(booking.pool.ready_widths):
            del self.open[pool]
        if job.task.polls:
            self._polling, self._pollers = {**self._polling, job: pool}, None
        self._count(job)

    def wait(self, job: Job, booking: Booking, seconds: float) -> None:
        """The job waits for this pool, with a reservation if the policy has one left to give."""
        if job.slots > booking.pool.capacity:
            return
        booking.queued_work += seconds * job.slots
        if booking.promises_left > 0:
            booking.promises_left -= 1
            booking.promised.append((job, seconds))
            # A promise that gets no time may be waiting on the very job that the limit would then hold back.
            run = job.run
            binds = job.task.restricted or run.running + self.run_load.get(run, 0) + 1 >= run.dag.max_active_tasks
            if not binds or booking.times_last_promise(job):
                self._count(job)
            if not self.policy.fills_gaps and booking.pool.name in self.open and booking.is_held():
                del self.open[booking.pool.name]

    def _count(self, job: Job) -> None:
        self.run_load[job.run] = self.run_load.get(job.run, 0) + 1
        if job.task.restricted:
            for key, _ in instance_limits(job):
                self._instances[key] = self._instances.get(key, 0) + 1
