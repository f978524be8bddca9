"""One pool's share of a plan: what is left of it now, and which jobs get its slots next.

Most decisions never need a reservation's start time, so it is worked out only once a later job could get in its way.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from ..model.pool import Pool
from ..model.run import Job
from ..options import PolicyOptions
from ..state import State
from .availability import SlotProfile

PADDING_PER_OVERRUN = 4.0
PATIENCE = 0.5  # seconds of overrun put up with for each second that the job with the reservation has waited


class Reservation(NamedTuple):
    job: Job
    pool: str
    start: float
    end: float


class Booking:
    __slots__ = (
        "_covered",
        "_padding",
        "_profile",
        "_refusals_left",
        "_releases",
        "_started",
        "_state",
        "_timed",
        "_untimed",
        "_windows",
        "free",
        "pool",
        "queued_work",
        "refused_a_fit",
        "reservations_left",
        "waits",
    )

    _releases: Iterator[tuple[float, Job]]  # these are set with the profile
    _covered: float  # slots that the profile's releases give, less those that are reserved
    _timed: list[tuple[float, float, Job]]  # wait, duration, job

    def __init__(self, pool: Pool, state: State, policy: PolicyOptions) -> None:
        self.pool = pool
        self.free = pool.free
        # Jobs with a choice of pools draw on each one's allowance, so half does as well and costs less.
        share = 0.5 if state.movable and policy.pads_estimates else 1
        self.reservations_left = policy.reservations * share
        self.queued_work = 0.0  # slot-seconds of the jobs so far that wait for this pool
        self.waits: dict[int, float] = {}  # by width: the answers of `time_until_free`
        self.refused_a_fit = False  # some job had the slots, and would have delayed a reservation
        self._refusals_left = policy.lookahead * share
        self._padding = 1 + PADDING_PER_OVERRUN * state.overrun.mean if policy.pads_estimates else 1.0
        self._windows: dict[int, float] = {}  # by width: no longer job than this can start now
        self._state = state
        self._started: list[tuple[float, int]] = []
        self._untimed: list[tuple[Job, float]] = []
        self._profile: SlotProfile | None = None

    @property
    def has_reservations(self) -> bool:
        return self._profile is not None and bool(self._timed)

    def reserve(self, job: Job, seconds: float) -> None:
        self.reservations_left -= 1
        self._untimed.append((job, seconds))

    def has_a_chance(self, slots: int, seconds: float) -> bool:
        """A quick test of whether a job could start or get a reservation."""
        return self.reservations_left > 0 or (slots <= self.free and seconds <= self._windows.get(slots, seconds))

    def has_seen_enough(self) -> bool:
        """Count a job that had no chance. True if the search for one that fills the gap should end."""
        self._refusals_left -= 1
        if self._refusals_left or not self.is_held():
            return False
        self.refused_a_fit = True
        return True

    def is_held(self) -> bool:
        """Some reservation has a start time. One that needs a sensor's slots, say, gets none and holds nothing."""
        while self._untimed and not self.has_reservations:
            self._time_next_reservation(self._profile or self._draw_profile())
        return self.has_reservations

    def last_reservation_is_timed(self, job: Job) -> bool:
        self.earliest(0, 0.0)
        return bool(self._timed) and self._timed[-1][2] is job

    def fits(self, slots: int, seconds: float) -> bool:
        """A job can start now without delaying a reservation."""
        if slots > self.free or seconds > self._windows.get(slots, math.inf):
            return False
        profile = self._profile
        if profile is None:
            if not self._untimed:
                return True
            profile = self._draw_profile()
        while True:
            if self._timed:
                window = self._windows[slots] = profile.window(slots) / self._padding
                if seconds > window or not window:
                    self.refused_a_fit = True
                    return False
            if not self._untimed:
                return True
            self._time_next_reservation(profile)

    def start(self, job: Job, seconds: float) -> None:
        self.free -= job.slots
        if self._profile is None:
            if not job.task.polls:
                self._started.append((seconds, job.slots))
        else:
            self._profile.take(0.0, seconds, job.slots)
            self.waits = {}

    def earliest(self, slots: int, seconds: float) -> float:
        """Seconds until there is room behind all reservations; infinity if that cannot be foreseen."""
        profile = self._profile or self._draw_profile()
        while self._untimed:
            self._time_next_reservation(profile)
        if self._covered < slots:
            self._look_ahead(profile, slots, 0.0)
        return profile.earliest(slots, seconds)

    def time_until_free(self, slots: int) -> float:
        """A rough, cheap `earliest` that ignores reservations. The answer is kept in `waits`."""
        wait, free = 0.0, self.free
        if free < slots:
            for wait, job in self.pool.releases(self._state.now):  # noqa: B007
                free += job.slots
                if free >= slots:
                    break
            else:
                wait = math.inf
            for seconds, width in self._started:
                if seconds < wait and width + self.free >= slots:
                    wait = seconds
        self.waits[slots] = wait
        return wait

    def reservations(self) -> list[Reservation]:
        if self._untimed:
            self.earliest(0, 0.0)
        now, timed = self._state.now, self._timed if self._profile else ()
        return [Reservation(job, self.pool.name, now + wait, now + wait + seconds) for wait, seconds, job in timed]

    def _draw_profile(self) -> SlotProfile:
        profile = self._profile = SlotProfile(self.free)
        for seconds, slots in sorted(self._started):
            profile.release(seconds, slots)
        self._releases = self.pool.releases(self._state.now)
        self._covered = 0
        self._timed = []
        return profile

    def _look_ahead(self, profile: SlotProfile, slots: int, waited: float) -> None:
        """Add running jobs' ends to the profile until they cover all that is reserved, and `slots` more."""
        now, last, covered = self._state.now, math.inf, self._covered
        for left, job in self._releases:
            if now - job.since > job.estimate and self._may_be_blocked(job, waited):
                continue
            profile.release(left, job.slots)
            covered += job.slots
            # Jobs that end together are added together: their order is arbitrary.
            if left > last:
                break
            if covered >= slots:
                last = left
        self._covered = covered

    def _may_be_blocked(self, job: Job, waited: float) -> bool:
        """A job well past its estimate may be waiting for one that a reservation would hold back, so none counts on
        its slots. The longer the reserving job has waited, the more overrun is put up with, so that it gets its turn
        even when all estimates are too low."""
        now = self._state.now
        age = now - job.since
        if age >= job.task.timeout / 2 or job.run.is_short_of_time(now):
            return True
        return age > self._padding * job.estimate + PATIENCE * waited

    def _time_next_reservation(self, profile: SlotProfile) -> None:
        job, seconds = self._untimed.pop(0)
        slots = job.slots
        if self._covered < slots:
            self._look_ahead(profile, slots, self._state.now - job.since)
        wait = profile.earliest(slots, seconds)
        if wait < math.inf:
            profile.take(wait, seconds, slots)
            self._covered -= slots
            self._timed.append((wait, seconds, job))
