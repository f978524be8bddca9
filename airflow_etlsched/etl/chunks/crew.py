"""The workers of one job: the caller's own thread, several threads, or forked processes."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from queue import Empty, SimpleQueue
from time import perf_counter

from .worker import Order, Reply, Worker

GRACE_SECONDS = 5.0  # for an interrupted worker to roll back


class Crew:
    """Each worker has at most one order at a time, and answers it with one reply."""

    def __init__(self, workers: Sequence[Worker]) -> None:
        self.workers = workers
        self._replies: SimpleQueue[tuple[int, Reply]] = SimpleQueue()

    def start(self) -> None:
        pass

    def send(self, seat: int, order: Order) -> None:
        self._replies.put((seat, self.workers[seat].handle(order)))

    def receive(self, timeout: float | None) -> tuple[int, Reply] | None:
        try:
            return self._replies.get(timeout=timeout)
        except Empty:
            return None

    def dismiss(self) -> None:
        """A chunk that is still open is rolled back."""
        for worker in self.workers:
            worker.abandon()


class Threads(Crew):
    def __init__(self, workers: Sequence[Worker]) -> None:
        super().__init__(workers)
        self._orders = [SimpleQueue[Order | None]() for _ in workers]
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        for seat in range(len(self.workers)):
            thread = threading.Thread(target=self._serve, args=[seat], name=f"etlsched-worker-{seat}", daemon=True)
            thread.start()
            self._threads.append(thread)

    def send(self, seat: int, order: Order) -> None:
        self._orders[seat].put(order)

    def dismiss(self) -> None:
        for orders in self._orders:
            orders.put(None)
        give_up = perf_counter() + GRACE_SECONDS
        for thread in self._threads:
            thread.join(max(give_up - perf_counter(), 0))

    def _serve(self, seat: int) -> None:
        worker = self.workers[seat]
        while order := self._orders[seat].get():
            self._replies.put((seat, worker.handle(order)))
        worker.abandon()
