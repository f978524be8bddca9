"""One pool's free slots over time, as running jobs end and reservations begin."""

from __future__ import annotations

import math
from bisect import bisect_right

INSTANT = 1e-6  # a job that has not ended holds its slots at least this long


class SlotProfile:
    """A step function. Times are seconds from now."""

    __slots__ = ("free", "times")

    def __init__(self, free: float) -> None:
        self.times = [0.0]
        self.free = [free]

    def release(self, time: float, slots: int) -> None:
        """`slots` more are free from `time` on."""
        times, free = self.times, self.free
        if time < INSTANT:
            time = INSTANT
        if time > times[-1]:
            times.append(time)
            free.append(free[-1] + slots)
        else:
            for step in range(self._step_at(time), len(times)):
                free[step] += slots

    def earliest(self, slots: int, seconds: float, not_before: float = 0.0) -> float:
        """The first time from which `slots` stay free for `seconds`; infinity if there is none."""
        times = self.times
        start = end = math.inf
        for step, free in enumerate(self.free):
            if times[step] >= end and times[step] > start:
                break
            if free < slots:
                start = end = math.inf
            elif start == math.inf:
                start = times[step] if times[step] > not_before else not_before
                end = start + seconds
        return start

    def window(self, slots: int) -> float:
        """How long `slots` stay free from now."""
        for step, free in enumerate(self.free):
            if free < slots:
                return self.times[step]
        return math.inf

    def take(self, start: float, seconds: float, slots: int) -> None:
        free = self.free
        for step in range(self._step_at(start), self._step_at(start + (seconds if seconds > INSTANT else INSTANT))):
            free[step] -= slots

    def _step_at(self, time: float) -> int:
        step = bisect_right(self.times, time)
        if self.times[step - 1] == time:
            return step - 1
        self.times.insert(step, time)
        self.free.insert(step, self.free[step - 1])
        return step
