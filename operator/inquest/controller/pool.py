"""A bounded pool of worker threads that is fair between lanes, such as namespaces.

A free worker goes to the lane that holds the fewest, and among equals to the one whose turn is longest ago. A thread
cannot be killed, so a worker stays taken until its call returns, even if nobody waits for the result any more.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from inquest.controller import metrics

T = TypeVar("T")


class Worker:
    def __init__(self, threads: ThreadPoolExecutor) -> None:
        self._threads = threads
        self.call: asyncio.Future[Any] | None = None
        self.since = time.monotonic()

    async def run(self, function: Callable[[], T]) -> T:
        self.since = time.monotonic()
        self.call = call = asyncio.wrap_future(self._threads.submit(function))
        await asyncio.wait([call])  # unlike awaiting it, this leaves the call alone if we are cancelled
        return call.result()


class Pool:
    def __init__(self, size: int) -> None:
        self._size = size
        self._threads = ThreadPoolExecutor(size, "worker")
        self._queues: dict[Hashable, deque[asyncio.Future[Worker]]] = {}
        self._taken: dict[Worker, Hashable] = {}
        self.calls = 0
        """How many turns have ended."""

    @property
    def full(self) -> bool:
        return len(self._taken) >= self._size

    @property
    def idle(self) -> bool:
        return not self._taken

    def longest_call(self) -> float:
        """The age in seconds of the oldest call that is still running."""
        return max((time.monotonic() - worker.since for worker in self._taken if worker.call), default=0.0)

    @asynccontextmanager
    async def worker(self, lane: Hashable) -> AsyncIterator[Worker]:
        turn: asyncio.Future[Worker] = asyncio.get_running_loop().create_future()
        self._queues.setdefault(lane, deque()).append(turn)
        self._hand_out()
        try:
            with metrics.RUNS.labels("queued").track_inprogress():
                worker = await turn
            yield worker
        finally:
            if not turn.cancelled():
                worker = turn.result()
                if worker.call is None or worker.call.done():
                    self._release(worker)
                else:
                    worker.call.add_done_callback(lambda _: self._release(worker))

    def _release(self, worker: Worker) -> None:
        if worker.call:
            worker.call.exception()  # marks as seen the failure of a call that was abandoned
        del self._taken[worker]
        self.calls += 1
        self._hand_out()

    def _hand_out(self) -> None:
        while self._queues and not self.full:
            held = Counter(self._taken.values())
            lane = min(self._queues, key=held.__getitem__)
            queue = self._queues.pop(lane)
            turn = queue.popleft()
            if queue:
                self._queues[lane] = queue  # back in, as the last
            if not turn.cancelled():
                turn.set_result(worker := Worker(self._threads))
                self._taken[worker] = lane
        metrics.RUNS.labels("working").set(len(self._taken))
