"""The workers of one job: the caller's own thread, several threads, or forked processes."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from queue import Empty, SimpleQueue
from time import perf_counter

from .worker import Order, Reply, Worker

GRACE_SECONDS = 5.0  # for an interrupted worker to roll back


class WorkerPool:
    """Each worker has at most one order at a time, and answers it with one reply."""

    def __init__(self, workers: Sequence[Worker]) -> None:
        self.workers = workers
        self._replies: SimpleQueue[tuple[int, Reply]] = SimpleQueue()

    def start(self) -> None:
        pass

    def send(self, slot: int, order: Order) -> None:
        self._replies.put((slot, self.workers[slot].handle(order)))

    def receive(self, timeout: float | None) -> tuple[int, Reply] | None:
        try:
            return self._replies.get(timeout=timeout)
        except Empty:
            return None

    def shut_down(self) -> None:
        """A chunk that is still open is rolled back."""
        for worker in self.workers:
            worker.abandon()


class ThreadPool(WorkerPool):
    def __init__(self, workers: Sequence[Worker]) -> None:
        super().__init__(workers)
        self._orders = [SimpleQueue[Order | None]() for _ in workers]
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        for slot in range(len(self.workers)):
            thread = threading.Thread(target=self._serve, args=[slot], name=f"etlsched-worker-{slot}", daemon=True)
            thread.start()
            self._threads.append(thread)

    def send(self, slot: int, order: Order) -> None:
        self._orders[slot].put(order)

    def shut_down(self) -> None:
        for orders in self._orders:
            orders.put(None)
        give_up = perf_counter() + GRACE_SECONDS
        for thread in self._threads:
            thread.join(max(give_up - perf_counter(), 0))

    def _serve(self, slot: int) -> None:
        worker = self.workers[slot]
        while order := self._orders[slot].get():
            self._replies.put((slot, worker.handle(order)))
        worker.abandon()
