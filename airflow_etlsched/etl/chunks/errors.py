"""How a job fails."""

from __future__ import annotations


class RowFailed(RuntimeError):
    """The work failed on `row`, which is at `index` in the input, counted from 0. The cause is the original error."""

    def __init__(self, message: str, index: int = 0, row: object = None) -> None:
        super().__init__(message)
        self.index, self.row = index, row


class WorkerDied(Exception):
    pass


class WorkerTraceback(Exception):
    """Shows where in another process an error came from."""


class Abandoned(BaseException):
    """Raised inside a chunk's setup when the job is interrupted, so that it rolls back."""


class SdkInForkedWorker(BaseException):
    """Not an `Exception`, which Airflow would take for a variable or connection that does not exist."""
