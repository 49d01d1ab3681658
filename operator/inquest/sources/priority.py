"""Reads of evidence give way to urgent work of the same process, such as storing an alert.

Python runs one thread at a time and has no priorities. Without this, each step of the urgent work would queue behind
the dozens of threads that read evidence.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

LONGEST_WAIT = 0.1  # Seconds for each read, so that endless urgent work slows a run and cannot stop it.


class Priority:
    def __init__(self) -> None:
        self._urgent, self._changed = 0, threading.Condition()

    @contextmanager
    def urgent(self) -> Iterator[None]:
        with self._changed:
            self._urgent += 1
        try:
            yield
        finally:
            with self._changed:
                self._urgent -= 1
                if not self._urgent:
                    self._changed.notify_all()

    def give_way(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._urgent, LONGEST_WAIT)


PRIORITY = Priority()
