"""One pool's share of a plan: what is left of it now, and who has been promised its slots next.

Most decisions never need a reservation's time, so it is worked out only once a later job could get in its way.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ..model.pool import Pool
from ..model.run import Job
from ..state import State
from .availability import SlotProfile

if TYPE_CHECKING:
    from ..policies import Policy

PADDING_PER_OVERRUN = 4.0
MAX_PADDING = 20.0
STUCK_AFTER = 1800.0  # seconds, and also STUCK_OVERRUN times the estimate
STUCK_OVERRUN = 12.0


class Reservation(NamedTuple):
    job: Job
    pool: str
    start: float
    end: float


class Booking:
    __slots__ = (
        "_cautious",
        "_known",
        "_padding",
        "_profile",
        "_releases",
        "_started",
        "_state",
        "_timed",
        "free",
        "pool",
        "promised",
        "promises_left",
        "queued_work",
        "refusals_left",
        "waits",
        "windows",
    )

    _releases: Iterator[tuple[float, Job]]  # these are set with the profile
    _known: float
    _padding: float
    _timed: list[tuple[float, float, Job]]

    def __init__(self, pool: Pool, state: State, policy: Policy) -> None:
        self.pool = pool
        self.free = pool.free
        # Jobs with a choice of pools draw on each one's allowance, so half does as well and costs less.
        share = 0.5 if state.movable and policy.cautious else 1
        self.promises_left = policy.reservations * share
        self.refusals_left = policy.lookahead * share
        self.queued_work = 0.0  # slot-seconds of the jobs so far that wait for this pool
        self.windows: dict[int, float] = {}  # by width: no longer job than this can start now
        self._state = state
        self._cautious = policy.cautious
        self._started: list[tuple[float, int]] = []
        self.promised: list[tuple[Job, float]] = []  # and not yet timed
        self.waits: dict[int, float] = {}
        self._profile: SlotProfile | None = None

    @property
    def has_reservations(self) -> bool:
        return self._profile is not None and bool(self._timed)

    def is_held(self) -> bool:
        """Some promise has a time. One that needs a sensor's slots, say, never gets one and holds nothing."""
        while self.promised and not self.has_reservations:
            self._time_next_promise(self._profile or self._draw_profile())
        return self.has_reservations

    def times_last_promise(self, job: Job) -> bool:
        self.earliest(0, 0.0)
        return bool(self._timed) and self._timed[-1][2] is job

    def fits(self, slots: int, seconds: float) -> bool:
        """A job can start now without delaying a reservation."""
        if slots > self.free or seconds > self.windows.get(slots, math.inf):
            return False
        profile = self._profile
        if profile is None:
            if not self.promised:
                return True
            profile = self._draw_profile()
        while True:
            if self._timed:
                window = self.windows[slots] = profile.window(slots) / self._padding
                if seconds > window or not window:
                    return False
            if not self.promised:
                return True
            self._time_next_promise(profile)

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
        while self.promised:
            self._time_next_promise(profile)
        if self._known < slots:
            self._look_ahead(profile, slots)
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
        if self.promised:
            self.earliest(0, 0.0)
        now, timed = self._state.now, self._timed if self._profile else ()
        return [Reservation(job, self.pool.name, now + wait, now + wait + seconds) for wait, seconds, job in timed]

    def _draw_profile(self) -> SlotProfile:
        profile = self._profile = SlotProfile(self.free)
        for seconds, slots in sorted(self._started):
            profile.release(seconds, slots)
        self._releases = self.pool.releases(self._state.now)
        self._known = 0
        self._timed = []
        self._padding = 1 + PADDING_PER_OVERRUN * self._state.overrun if self._cautious else 1.0
        return profile

    def _look_ahead(self, profile: SlotProfile, slots: int) -> None:
        """Add running jobs' ends to the profile until they cover all that is reserved, and `slots` more."""
        now, last, known = self._state.now, math.inf, self._known
        for left, job in self._releases:
            profile.release(left, job.slots)
            known += job.slots
            # Padding by the worst overrun makes each wave of fillers shorter than the last, however wrong the
            # estimates are, so they cannot push a reservation back for ever.
            if now - job.since > self._padding * job.estimate and self._cautious:
                self._padding = min((now - job.since) / (job.estimate or 1e-9), MAX_PADDING)
            # Jobs that end together are added together: their order is arbitrary.
            if left > last:
                break
            if known >= slots:
                last = left
        self._known = known

    def _time_next_promise(self, profile: SlotProfile) -> None:
        job, seconds = self.promised.pop(0)
        slots = job.slots
        if self._known < slots:
            self._look_ahead(profile, slots)
        wait = profile.earliest(slots, seconds)
        if wait < math.inf and not (self.pool.overdue and self._is_stuck()):
            profile.take(wait, seconds, slots)
            self._known -= slots
            self._timed.append((wait, seconds, job))

    def _is_stuck(self) -> bool:
        """Drained down to jobs far past their estimates, which may themselves be waiting for what we hold back."""
        now = self._state.now
        return all(_seems_stuck(job, now) for _, job in self.pool.releases(now))


def _seems_stuck(job: Job, now: float) -> bool:
    """Sooner if a timeout is going to fail it."""
    age = now - job.since
    is_short_of_time = age >= job.task.timeout / 2 or job.run.is_short_of_time(now)
    return age > job.estimate if is_short_of_time else age >= max(STUCK_AFTER, STUCK_OVERRUN * job.estimate)
