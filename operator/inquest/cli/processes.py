"""Work on several cores, for a command that has many independent inputs."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
MOST = 4  # Processes. Each holds its whole input in memory.
LEAST_EACH = 2  # Inputs for each process. With fewer, its start costs more than it saves.


def in_parallel(work: Callable[[T], R], inputs: Sequence[T]) -> Iterator[R]:
    """The results, in the order of the inputs."""
    if (count := min(os.cpu_count() or 1, MOST, len(inputs) // LEAST_EACH)) < 2:
        yield from map(work, inputs)
        return
    pool = ProcessPoolExecutor(count, initializer=_end_with_parent)
    try:
        yield from pool.map(work, inputs)
    except BaseException:  # Ctrl-C, or a closed pipe: what is under way is not waited for.
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    pool.shutdown()


def _end_with_parent() -> None:
    """A worker would wait for ever for a parent that was killed. Ctrl-C is the parent's to handle."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
