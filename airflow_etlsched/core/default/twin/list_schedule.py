"""A bare list scheduler: the first step in order that fits starts. That is how stock Airflow schedules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from typing import Any

from ...model.run import Job

EVENTS_PER_PAUSE = 2000
_RELEASE, _END, _DONE = range(3)


class Capacity:
    """A pool, the workers, or a limit such as `max_active_tasks`."""

    __slots__ = ("free", "parked", "size")

    def __init__(self, size: float) -> None:
        self.size = self.free = size
        self.parked: dict[Line | None, list[Any]] = {}  # heaps of the steps that only this limit holds back

    def reset(self) -> None:
        self.free, self.parked = self.size, {}


class Line:
    """The ready steps of one width in one pool."""

    __slots__ = ("pool", "slots", "waiting")

    def __init__(self, pool: Capacity, slots: int) -> None:
        self.pool, self.slots = pool, slots
        self.waiting: list[Any] = []


class TwinStep:
    """One execution of a job. Without a `line` it takes no slot, and only joins or delays other steps."""

    __slots__ = (
        "awaits",
        "blockers",
        "delay",
        "done",
        "ends_by",
        "entry",
        "frees",
        "job",
        "limits",
        "line",
        "next",
        "not_before",
        "pollers",
        "seconds",
        "start",
    )

    job: Job | None
    entry: tuple[Any, ...]  # its place in its line; ends with the step
    line: Line | None
    limits: Sequence[Capacity]  # it takes one of each
    frees: Capacity | None  # a limit that an earlier step without a line took
    next: Sequence[Any]
    blockers: int
    not_before: float
    seconds: float
    delay: float  # after it has left its slot, until it is done
    ends_by: float  # cuts `seconds` and `delay` short
    awaits: TwinStep | None  # it keeps its slot until that step is done
    pollers: list[TwinStep] | None  # the steps that do so for this one
    start: float  # these two are the result, and infinite until then
    done: float


class ListSchedule:
    def __init__(self, now: float, workers: float) -> None:
        self.now = now
        self._workers = workers
        self._events: list[tuple[float, int, int, TwinStep]] = []
        self._count = 0
        self._lines: dict[Line, None] = {}  # those with waiting steps
        self._polling: dict[TwinStep, None] = {}

    def add(self, step: TwinStep) -> None:
        """One that has no blockers."""
        self._at(max(step.not_before, self.now), _RELEASE, step)

    def resume(self, step: TwinStep, start: float) -> None:
        """One that has started already."""
        if line := step.line:
            line.pool.free -= line.slots
            self._workers -= 1
            for limit in step.limits:
                limit.free -= 1
        self._run(step, start)

    def play(self, until: float, awaited: set[TwinStep]) -> Iterator[None]:
        """Until the time has come and the awaited steps are done. It pauses now and then."""
        events, lines = self._events, self._lines
        next_pause = self._count + EVENTS_PER_PAUSE
        while events or self._break_deadlock():
            now = self.now = max(events[0][0], self.now)
            if now > until and not awaited:
                break
            while events and events[0][0] <= now:
                time, _, kind, step = heappop(events)
                if kind == _RELEASE:
                    self._release(step)
                elif kind == _DONE or self._end(step, time):
                    step.done = now
                    awaited.discard(step)
                    for successor in step.next:
                        successor.blockers -= 1
                        if not successor.blockers:
                            self._release(successor)
                    if step.frees or step.pollers:
                        self._pass_on(step)
            if lines:
                self._dispatch(now)
            if self._count > next_pause:
                next_pause = self._count + EVENTS_PER_PAUSE
                yield

    def _at(self, time: float, kind: int, step: TwinStep) -> None:
        self._count += 1
        heappush(self._events, (time, self._count, kind, step))

    def _release(self, step: TwinStep) -> None:
        if step.not_before > self.now:
            self._at(step.not_before, _RELEASE, step)
        elif line := step.line:
            heappush(line.waiting, step.entry)
            self._lines[line] = None
        elif step.limits and step.limits[0].free <= 0:
            heappush(step.limits[0].parked.setdefault(None, []), step.entry)
        else:
            for limit in step.limits:
                limit.free -= 1
            self._run(step, self.now)

    def _dispatch(self, now: float) -> None:
        lines = self._lines
        while self._workers > 0:
            best = None
            for line in lines:
                if line.pool.free >= line.slots and (best is None or line.waiting[0] < best.waiting[0]):
                    best = line
            if best is None:
                return
            step: TwinStep = heappop(best.waiting)[-1]
            if not best.waiting:
                del lines[best]
            for limit in step.limits:
                if limit.free <= 0:
                    heappush(limit.parked.setdefault(best, []), step.entry)
                    for other in step.limits:  # it may have been woken for a place under one of these
                        if other.parked and other.free > 0:
                            self._wake(other)
                    break
            else:
                self.resume(step, now)

    def _run(self, step: TwinStep, start: float) -> None:
        step.start = start
        end = start + step.seconds
        if end + step.delay > step.ends_by:
            end = min(end, max(step.ends_by, start))
            step.delay = max(step.ends_by - end, 0.0)
        if (awaited := step.awaits) and awaited.done > self.now:
            awaited.pollers = [*(awaited.pollers or ()), step]
            self._polling[step] = None
        elif step.line:
            self._count += 1
            heappush(self._events, (end, self._count, _END, step))
        else:
            self._at(end + step.delay, _DONE, step)

    def _end(self, step: TwinStep, time: float) -> bool:
        """True if that makes it done."""
        line = step.line
        assert line
        line.pool.free += line.slots
        self._workers += 1
        for limit in step.limits:
            limit.free += 1
            if limit.parked:
                self._wake(limit)
        if step.delay:
            self._at(time + step.delay, _DONE, step)
        return not step.delay

    def _wake(self, limit: Capacity) -> None:
        for line, parked in list(limit.parked.items()):
            entry = heappop(parked)
            if not parked:
                del limit.parked[line]
            self._release(entry[-1])

    def _pass_on(self, step: TwinStep) -> None:
        if step.frees:
            step.frees.free += 1
            self._wake(step.frees)
        for poller in step.pollers or ():
            self._stop_polling(poller)

    def _stop_polling(self, step: TwinStep) -> None:
        if step in self._polling:
            del self._polling[step]
            self._at(self.now + step.seconds, _END if step.line else _DONE, step)

    def _break_deadlock(self) -> bool:
        """Sensors hold the slots that their targets need. The real Airflow may be luckier, so assume that it is."""
        for step in list(self._polling):
            self._stop_polling(step)
        return bool(self._events)
