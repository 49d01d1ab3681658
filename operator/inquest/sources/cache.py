"""What was discovered about a back end, shared by all runs for a while."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")


class Cache(Generic[T]):
    """Runs that ask at the same time share one load. Failures are not kept, and expired entries are dropped."""

    def __init__(self, lifetime: Callable[[T], float]) -> None:
        self._lifetime = lifetime
        self._lock = threading.Lock()
        self._entries: dict[Hashable, tuple[float, Future[T]]] = {}

    def get(self, key: Hashable, load: Callable[[], T]) -> T:
        mine: Future[T] = Future()
        with self._lock:
            now = time.monotonic()
            self._entries = {name: entry for name, entry in self._entries.items() if entry[0] > now}
            _, future = self._entries.setdefault(key, (float("inf"), mine))
        if future is mine:
            lifetime = 0.0
            try:
                mine.set_result(load())
                lifetime = self._lifetime(mine.result())
            except BaseException as error:
                mine.set_exception(error)
            with self._lock:
                self._entries[key] = time.monotonic() + lifetime, mine
        return future.result()
