"""Workers in forked processes.

They are forked here, not by `multiprocessing`, so the work may be any closure, and so it works under executors whose
own workers are daemons. Each has a pipe to itself: a worker that is killed holds nothing that another waits for.
"""

from __future__ import annotations

import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn

from ...core.errors import InputError
from .errors import Abandoned, SdkInForkedWorker, WorkerDied, WorkerTraceback
from .worker import Order, Reply, Worker
from .worker_pool import GRACE_SECONDS, WorkerPool

POLL_SECONDS = 0.5  # a dead worker's own children may keep its pipe open


class ProcessPool(WorkerPool):
    def __init__(self, workers: Sequence[Worker]) -> None:
        super().__init__(workers)
        self._pipes: dict[int, Connection[Any, Any]] = {}
        self._pids: dict[int, int] = {}
        self._busy: set[int] = set()

    def start(self) -> None:
        _flush()
        for slot, worker in enumerate(self.workers):
            self._pipes[slot], theirs = Pipe()
            if not (pid := os.fork()):
                _run_worker(worker, theirs, list(self._pipes.values()))
            self._pids[slot] = pid
            theirs.close()

    def send(self, slot: int, order: Order) -> None:
        try:
            message = pickle.dumps(order)
        except Exception as problem:
            raise InputError(f"rows from {order.start + 1:,} on cannot be sent to a process: {problem}") from None
        self._busy.add(slot)
        with suppress(OSError):  # `receive` will find it dead
            self._pipes[slot].send_bytes(message)

    def receive(self, timeout: float | None) -> tuple[int, Reply] | None:
        slots = {self._pipes[slot]: slot for slot in self._busy}
        readable = wait(list(slots), POLL_SECONDS if timeout is None else min(timeout, POLL_SECONDS))
        for pipe, slot in slots.items():
            if pipe in readable:
                self._busy.remove(slot)
                try:
                    return slot, _unpack(pipe.recv_bytes())
                except (EOFError, OSError):
                    return slot, self._death_reply(slot, self._wait_for(slot, GRACE_SECONDS))
        for slot in self._busy:
            if not self._pipes[slot].poll() and (status := self._wait_for(slot, 0)) is not None:
                self._busy.remove(slot)
                return slot, self._death_reply(slot, status)
        return None

    def shut_down(self) -> None:
        for slot, pipe in self._pipes.items():
            with suppress(OSError):  # a later job's workers may hold this end too, so closing it is not enough
                if slot not in self._busy:
                    pipe.send(None)
            pipe.close()
            if slot in self._busy and slot in self._pids:
                os.kill(self._pids[slot], signal.SIGTERM)
        give_up = time.perf_counter() + GRACE_SECONDS
        for slot, pid in list(self._pids.items()):
            if self._wait_for(slot, give_up - time.perf_counter()) is None:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)

    def _wait_for(self, slot: int, seconds: float) -> int | None:
        """A worker's exit code, or None if it is still running after that long."""
        give_up = time.perf_counter() + seconds
        while not (ended := os.waitpid(self._pids[slot], os.WNOHANG))[0]:
            if time.perf_counter() >= give_up:
                return None
            time.sleep(0.001)
        del self._pids[slot]
        return os.waitstatus_to_exitcode(ended[1])

    def _death_reply(self, slot: int, code: int | None) -> Reply:
        how = "closed its pipe" if code is None else f"exited with code {code}"
        if code and code < 0:
            how = f"was killed by signal {-code}" + (", perhaps for lack of memory" if code == -signal.SIGKILL else "")
        return Reply(error=WorkerDied(f"its process {how}"), failed_in="work")


def _run_worker(worker: Worker, pipe: Connection[Any, Any], inherited: list[Connection[Any, Any]]) -> NoReturn:
    """Ends with `os._exit`, so that nothing of the parent's is cleaned up twice."""
    try:
        for other in inherited:
            other.close()
        signal.signal(signal.SIGINT, lambda *_: None)  # the parent hears it too, and decides
        signal.signal(signal.SIGTERM, _abandon)
        if task_runner := sys.modules.get("airflow.sdk.execution_time.task_runner"):
            task_runner.SUPERVISOR_COMMS = _NoSupervisor()  # type: ignore[attr-defined]
        with suppress(EOFError, OSError, Abandoned):
            while order := pipe.recv():
                reply = worker.handle(order)
                if isinstance(reply.error, Abandoned):
                    break
                pipe.send_bytes(_pack(reply, worker))
    except BaseException:
        traceback.print_exc()
    finally:
        try:
            worker.abandon()
            _flush()
        finally:
            os._exit(128 + signal.SIGTERM)  # read only if it ends before it is shut down


def _abandon(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise Abandoned


class _NoSupervisor:
    """Replaces the task's socket to Airflow in a forked worker: two processes on it would get each other's answers."""

    def __getattr__(self, name: str) -> NoReturn:
        raise SdkInForkedWorker(
            "a forked worker cannot call the Task SDK (variables, connections, XComs). "
            "Read what it needs before for_every, or use threads"
        )


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()


def _pack(reply: Reply, worker: Worker) -> bytes:
    try:
        results = pickle.dumps(reply.results)
    except Exception as problem:
        reply.count = next((n for n, result in enumerate(reply.results) if not _survives(result)), 0)
        reply.error, reply.failed_in = InputError(f"its result cannot leave its process: {problem}"), "work"
        reply.settled = reply.is_open = reply.is_last = False
        results = pickle.dumps(reply.results[: reply.count])
        worker.abandon(reply.error)
    reply.results, trace = [], ""
    if reply.error:
        trace = "".join(traceback.format_exception(reply.error))
        if not _survives(reply.error):
            reply.error = RuntimeError(f"{type(reply.error).__name__}: {reply.error}")
    return pickle.dumps((reply, results, trace))


def _unpack(message: bytes) -> Reply:
    parts: tuple[Reply, bytes, str] = pickle.loads(message)
    reply, results, trace = parts
    reply.results = pickle.loads(results)
    if reply.error:
        reply.error.__cause__ = WorkerTraceback(f"\n{trace}")
    return reply


def _survives(value: object) -> bool:
    try:
        pickle.loads(pickle.dumps(value))
    except Exception:
        return False
    return True
