"""Lanes, and places in the queue.

A lane is a set of jobs that are wanted for one purpose, such as finishing a run. A job has a claim in each lane that
wants it. The queue is the merge of all lanes, each in its own order, and a job's place is that of its first claim.
"""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from ..model.reason import RankReason
from ..model.run import Job, Run

HIDDEN = -1  # the tier of a lane that is kept out of the queue


class Claim(Struct, order=True, gc=False):
    """Claims sort by their fields, lowest first."""

    order: float  # counts only inside the lane
    level: float  # counts before the lane's tier
    score: float  # is added to the lane's
    tie_break: Any  # unique in the lane
    job: Job
    reason: RankReason | None = None  # if it is not the lane's


class Lane:
    __slots__ = ("head", "members", "ready", "reason", "run", "running", "score", "shared", "tie_break", "tier")

    def __init__(self, run: Run, tie_break: tuple[Any, ...], reason: RankReason = RankReason.POLICY) -> None:
        self.run = run
        self.tie_break = tie_break  # unique in the queue
        self.reason = reason
        self.members: list[Claim] = []
        self.ready: list[Claim] = []
        self.running: dict[Job, Claim] = {}
        self.shared = False  # it has jobs of other runs
        self.tier: float = 0
        self.score = 0.0
        self.head: Entry | None = None  # the place of its first ready claim, as last put in the queue

    def entry(self, position: int) -> Entry:
        claim = self.ready[position]
        score, reason = self.score + claim.score, claim.reason or self.reason
        return Entry(claim.level, self.tier, score, self.tie_break, position, self, claim.job, reason)


class Entry(Struct, order=True):
    """One ready claim's place in the queue. Entries sort by their fields, lowest first."""

    level: float
    tier: float
    score: float
    tie_break: tuple[Any, ...]
    position: int
    lane: Lane
    job: Job
    reason: RankReason
