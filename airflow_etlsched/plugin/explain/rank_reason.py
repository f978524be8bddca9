"""What gives a waiting task its place in the queue."""

from __future__ import annotations

import math
from enum import StrEnum

from ...core.default.goals import AT_RISK, BACKFILL, BOOST, ELDEST, STARVED, STARVED_BACKFILL, Goal
from ...core.model.dag import DEFAULT_PRIORITY
from ...core.queue.ordering import Entry


class RankReason(StrEnum):
    POLICY = "the policy's order"
    BOOSTED = "a boost"
    WEIGHT = "its priority_weight"
    DEADLINE = "a deadline at risk"
    TIMEOUT = "a dagrun_timeout that is near"
    LONG_WAIT = "a long wait"
    BACKFILLING = "being a backfill"
    WORK_LEFT = "the work left in its run"
    LAST_TO_END = "its run being the last to end"


def rank_reason(entry: Entry) -> tuple[RankReason, int]:
    """With the priority_weight that the task has or inherits."""
    minus_priority, tier, *_, lane = entry
    if not isinstance(lane, Goal):
        return RankReason.POLICY, DEFAULT_PRIORITY
    if -minus_priority > BOOST / 2:
        return RankReason.BOOSTED, DEFAULT_PRIORITY
    if -minus_priority != DEFAULT_PRIORITY:
        return RankReason.WEIGHT, int(-minus_priority)
    tiers = {
        AT_RISK: RankReason.DEADLINE if lane.deadline < math.inf else RankReason.TIMEOUT,
        BACKFILL: RankReason.BACKFILLING,
        **dict.fromkeys((ELDEST, STARVED, STARVED_BACKFILL), RankReason.LONG_WAIT),
    }
    return tiers.get(int(tier)) or (RankReason.WORK_LEFT if lane.slack else RankReason.LAST_TO_END), DEFAULT_PRIORITY
