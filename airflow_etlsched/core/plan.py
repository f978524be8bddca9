"""A decision: the jobs to start and where, the reservations, and what they leave for the next job."""

from __future__ import annotations

import math
from enum import Enum

from .capacity.reservations import Booking, Reservation
from .capacity.sensors import SensorHolds
from .model.limits import instance_limits
from .model.run import Job, Run
from .options import PolicyOptions
from .queue.lanes import Lane
from .state import State


class Cause(Enum):
    """What keeps a ready job from starting."""

    NO_POOL = "no pool is large enough"
    RESERVED = "reserved"
    RUN_LIMIT = "max_active_tasks"
    TASK_LIMIT = "max_active_tis"
    SENSOR = "sensor"
    PARALLELISM = "parallelism"
    KEPT_FOR_RESERVATION = "kept for a reservation"
    FASTER_POOL = "waiting for a faster pool"
    POOL_FULL = "pool full"


class _Bookings(dict[str, Booking]):
    __slots__ = ("policy", "state")

    policy: PolicyOptions
    state: State

    def __missing__(self, name: str) -> Booking:
        booking = self[name] = Booking(self.state.pools[name], self.state, self.policy)
        return booking


class Plan:
    """Never changes the state: Airflow may admit only a part of it."""

    __slots__ = (
        "_instances",
        "_may_skip",
        "_run_load",
        "_sensors",
        "_thorough",
        "bookings",
        "free_workers",
        "gap_fills",
        "open",
        "policy",
        "starts",
        "state",
    )

    def __init__(self, state: State, policy: PolicyOptions, thorough: bool = False) -> None:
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
        self._thorough = thorough
        self._may_skip = not thorough and policy.reservations < math.inf
        self._run_load: dict[Run, int] = {}  # starts and reservations
        self._instances: dict[tuple[str, ...], int] = {}
        self._sensors: SensorHolds | None = None

    @property
    def is_complete(self) -> bool:
        return not self.open and not self._thorough

    def keeps_slots_idle(self) -> bool:
        """It holds a job back that Airflow would start, so the next decision may differ though nothing has happened."""
        if self._sensors and self._sensors.holding:
            return True
        return any(booking.has_reservations and booking.refused_a_fit for booking in self.bookings.values())

    def reservations(self) -> dict[Job, Reservation]:
        return {held.job: held for booking in self.bookings.values() for held in booking.reservations()}

    def reservation_of(self, job: Job) -> Reservation | None:
        own = (held for pool, _ in job.choices for held in self.bookings[pool].reservations() if held.job is job)
        return next(own, None)

    def limit_on(self, job: Job) -> Cause | None:
        """What keeps the job from starting in any pool, however empty."""
        if self._room_in(job.run) <= 0:
            return Cause.RUN_LIMIT
        if job.task.restricted:
            if self._task_is_full(job):
                return Cause.TASK_LIMIT
            if job.task.is_sensor and self.policy.holds_sensors and self._sensor_holds().must_wait(job):
                return Cause.SENSOR
        return None

    def next_with_a_chance(self, lane: Lane, first: int) -> int | None:
        """Pass over jobs that can neither start nor reserve, which is far cheaper than giving each a turn."""
        if not lane.shared and self._room_in(lane.run) <= 0:
            return None
        if not self._may_skip:
            return first
        open_pools, ready = self.open, lane.ready
        for position in range(first, len(ready)):
            job = ready[position].job
            for pool, seconds in job.choices:
                if pool in open_pools:
                    if open_pools[pool].has_a_chance(job.slots, seconds):
                        return position
                    if open_pools[pool].has_seen_enough():
                        del open_pools[pool]
            if not open_pools:
                return position  # its turn ends the decision
            if self.state.movable:
                pool, seconds = job.choices[0]
                self.bookings[pool].queued_work += seconds * job.slots
        return None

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
        if job.task.polls and self.policy.holds_sensors:
            self._sensor_holds().add(job, pool)
        self._count(job)

    def wait(self, job: Job, booking: Booking, seconds: float) -> None:
        """The job waits for this pool, with a reservation if the policy has one left to give."""
        if job.slots > booking.pool.capacity:
            return
        booking.queued_work += seconds * job.slots
        if booking.reservations_left > 0:
            booking.reserve(job, seconds)
            # A reservation with no start time must not count toward a limit: it may be waiting for the task that
            # this would block.
            could_block = job.task.restricted or self._room_in(job.run) <= 1
            if not could_block or booking.last_reservation_is_timed(job):
                self._count(job)
            if not self.policy.fills_gaps and booking.pool.name in self.open and booking.is_held():
                del self.open[booking.pool.name]

    def _room_in(self, run: Run) -> int:
        return run.dag.max_active_tasks - run.running - self._run_load.get(run, 0)

    def _task_is_full(self, job: Job) -> bool:
        active = self.state.active_instances
        return any(active.get(key, 0) + self._instances.get(key, 0) >= limit for key, limit in instance_limits(job))

    def _sensor_holds(self) -> SensorHolds:
        if self._sensors is None:
            self._sensors = SensorHolds(self.state, self.policy.max_wait, self._could_start)
        return self._sensors

    def _could_start(self, job: Job) -> bool:
        return job not in self.starts and not self.limit_on(job)

    def _count(self, job: Job) -> None:
        self._run_load[job.run] = self._run_load.get(job.run, 0) + 1
        if job.task.restricted:
            for key, _ in instance_limits(job):
                self._instances[key] = self._instances.get(key, 0) + 1
