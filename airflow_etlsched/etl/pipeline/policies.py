"""Which step of a subflow runs next, and for how long.

RR, MC, MM and MCM follow the ETL scheduling paper's table of criteria. Chain is from Babcock et al. (2003), and the
adaptive choice among them is AMoS (Sutherland et al., 2005).
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from time import perf_counter

from ...core.errors import InputError
from ...core.parsing import read_number, shown
from ...core.published.selection import Selector
from ..io.columns import listed
from .operators import Operator
from .queues import Meter

OBJECTIVES = {"output_rate": 1, "memory": -1, "delay": -1}  # whether more is better
PERIOD_BATCHES = 8  # for each step, between two adaptive choices


class StepPolicy:
    name = ""
    drains = False  # whether the chosen step goes on until its input is empty or its output full, or does one batch

    def pick(self, ready: Sequence[Operator]) -> Operator:
        raise NotImplementedError

    def after_batch(self, operator: Operator) -> None:
        pass


class RoundRobinSteps(StepPolicy):
    name, drains = "rr", True

    def __init__(self) -> None:
        self._position = -1

    def pick(self, ready: Sequence[Operator]) -> Operator:
        chosen = next((operator for operator in ready if operator.position > self._position), ready[0])
        self._position = chosen.position
        return chosen


def _fullest(operator: Operator) -> tuple[int, int]:
    """Ranks steps by their waiting rows. Origins have none, so among them the emptiest output queue wins."""
    return operator.waiting_rows, -sum(queue.bytes for queue in operator.outlets)


class MinimumCostSteps(StepPolicy):
    """Most tuples in queue: the fewest switches between steps."""

    name, drains = "mc", True

    def pick(self, ready: Sequence[Operator]) -> Operator:
        return max(ready, key=_fullest)


def _bytes_kept(operator: Operator) -> int:
    """The bytes of its output that stay in memory. Output to another subflow goes to disk."""
    return operator.bytes_out * sum(not queue.between_subflows for queue in operator.outlets)


class MinimumMemorySteps(StepPolicy):
    """The step that frees the most bytes a second. If none frees any, the one with the most input."""

    name = "mm"

    def pick(self, ready: Sequence[Operator]) -> Operator:
        return max(ready, key=lambda operator: (self._freeing(operator), _fullest(operator)))

    def _freeing(self, operator: Operator) -> float:
        return max(operator.bytes_in - _bytes_kept(operator), 0) / (operator.seconds or math.inf)


class FifoSteps(StepPolicy):
    """The oldest rows go all the way to their sinks before newer ones move."""

    name = "fifo"

    def pick(self, ready: Sequence[Operator]) -> Operator:
        return min(ready, key=lambda operator: (operator.waiting_since, -_fullest(operator)[1], -operator.position))


class ChainSteps(StepPolicy):
    """Like minimum-memory, but a step is credited with what the steps after it will free."""

    name = "chain"

    def pick(self, ready: Sequence[Operator]) -> Operator:
        return max(ready, key=lambda operator: (self._steepest(operator), _fullest(operator)))

    def _steepest(self, operator: Operator) -> float:
        """Follow one byte down the chain, as far as a fork: the best rate at which it shrinks."""
        if operator.is_origin:
            return -math.inf
        size, seconds, steepest = 1.0, 0.0, -math.inf
        while operator.bytes_in and operator.seconds:
            seconds += size * operator.seconds / operator.bytes_in
            size *= _bytes_kept(operator) / operator.bytes_in
            steepest = max(steepest, (1 - size) / seconds)
            if len(operator.consumers) != 1 or not size:
                return steepest
            operator = operator.consumers[0]
        return math.inf  # a step that has not run yet must be measured first


_PLAIN = {
    policy.name: policy for policy in (RoundRobinSteps, MinimumCostSteps, MinimumMemorySteps, FifoSteps, ChainSteps)
}
POLICIES = (*_PLAIN, "mcm", "adaptive")


class AdaptiveSteps(StepPolicy):
    """Tries each of the others for a period, and then favours those that have served the objectives best."""

    def __init__(self, operators: Sequence[Operator], meter: Meter, objectives: Mapping[str, float]) -> None:
        self.selector = Selector[StepPolicy]([policy() for policy in _PLAIN.values()], objectives)
        self._period = PERIOD_BATCHES * len(operators)
        self._last = [o for o in operators if o.is_sink or any(queue.between_subflows for queue in o.outlets)]
        self._meter = meter
        self.name = "adaptive"
        self._begin_period()

    def pick(self, ready: Sequence[Operator]) -> Operator:
        return self.current.pick(ready)

    def after_batch(self, operator: Operator) -> None:
        self._batches += 1
        if operator in self._last:
            self._delays.append(perf_counter() - operator.entered)
        if self._batches >= self._period:
            seconds = perf_counter() - self._began
            statistics = {
                "output_rate": (self._rows_out() - self._rows_before) / seconds,
                "memory": (self._meter.byte_seconds() - self._byte_seconds_before) / seconds,
                "delay": sum(self._delays) / len(self._delays) if self._delays else seconds,
            }
            self.selector.record(self.current, statistics)
            self.name = f"adaptive ({max(self.selector.standings, key=self.selector.score).name} best)"
            self._begin_period()

    def _rows_out(self) -> int:
        return sum(operator.rows_out for operator in self._last)

    def _begin_period(self) -> None:
        self.current = self.selector.spin()
        self.drains = self.current.drains
        self._began, self._batches = perf_counter(), 0
        self._rows_before, self._byte_seconds_before = self._rows_out(), self._meter.byte_seconds()
        self._delays: list[float] = []


def read_policy(name: str, objectives: Mapping[str, float] | None) -> tuple[str, dict[str, float]]:
    """The policy's name, and the objectives with the signs that the selector wants."""
    if (policy := str(name).strip().lower()) not in POLICIES:
        raise InputError(f"the policy must be one of {listed(POLICIES)}, not {shown(name)}")
    if objectives and policy != "adaptive":
        raise InputError("only the policy 'adaptive' takes objectives")
    weights = objectives or dict.fromkeys(OBJECTIVES, 1.0)
    if unknown := weights.keys() - OBJECTIVES.keys():
        raise InputError(f"the objectives are {listed(OBJECTIVES)}, not {listed(unknown)}")
    return policy, {objective: OBJECTIVES[objective] * read_number(weight) for objective, weight in weights.items()}


def policy_for(name: str, operators: Sequence[Operator], meter: Meter, objectives: Mapping[str, float]) -> StepPolicy:
    if name == "adaptive":
        return AdaptiveSteps(operators, meter, objectives)
    if name == "mcm":  # minimise memory in subflows that contain or feed a blocking step
        blocks = any(each.step.blocking for operator in operators for each in (operator, *operator.consumers))
        name = "mm" if blocks else "mc"
    return _PLAIN[name]()
