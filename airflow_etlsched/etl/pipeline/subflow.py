"""Steps that stream into each other. They take turns in one thread."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack

from .operators import Operator
from .policies import StepPolicy
from .step import RunContext, Stopped


class SubflowRunner:
    def __init__(self, operators: list[Operator], policy: StepPolicy) -> None:
        self.operators = operators  # each after its inputs
        self.policy = policy
        self.same_thread = any(operator.step.same_thread for operator in operators)

    @property
    def can_start(self) -> bool:
        return all(q.closed for operator in self.operators for q in operator.inlets if q.between_subflows)

    def run(self, run: RunContext, after_turn: Callable[[], None]) -> None:
        with ExitStack() as closing:
            for operator in self.operators:
                closing.callback(operator.close)
            while unfinished := self._unfinished():
                if ready := [operator for operator in unfinished if operator.ready]:
                    self._give_turn(self.policy.pick(ready), run)
                    after_turn()
                else:
                    _break_deadlock(unfinished)

    def _unfinished(self) -> list[Operator]:
        for operator in self.operators:
            operator.finish_if_done()
        return [operator for operator in self.operators if not operator.finished]

    def _give_turn(self, operator: Operator, run: RunContext) -> None:
        while True:
            if run.stopped:
                raise Stopped
            operator.advance()
            self.policy.after_batch(operator)
            if not (self.policy.drains and operator.ready):
                return


def _break_deadlock(operators: list[Operator]) -> None:
    """Move to disk what a union is not reading yet.

    Follow full queues downstream from a step that is held up: they end at a step that has input and room, and so is
    stuck only because it is reading another input first.
    """
    full = [(o, queue) for o in operators for queue in o.inlets if not queue.has_room and queue is not o.inlet]
    assert full, "no step can run, yet no queue holds one up"
    for operator, queue in full:
        with operator.working():
            queue.spill()
