"""Giving memory back between incidents.

Allocators keep what a burst of runs has freed, so that an idle operator would stay at its peak.
"""

import asyncio
import ctypes
import gc
import sys
from typing import TYPE_CHECKING, NoReturn

import pyarrow

if TYPE_CHECKING:
    from inquest.controller.pool import Pool

QUIET = 3.0  # seconds without work: long enough that memory is not handed back between the runs of one burst
_M_ARENA_MAX = -8  # from glibc's malloc.h


def share_one_heap() -> None:
    """glibc gives each thread a heap of its own, whose end it never trims, so memory would creep up run by run."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)


async def give_back(pool: "Pool") -> NoReturn:
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # only glibc has it, or needs it
    tidied = seen = pool.calls
    while True:
        await asyncio.sleep(QUIET)
        if pool.idle and tidied != seen == pool.calls:
            gc.collect()
            pyarrow.default_memory_pool().release_unused()
            if trim:
                trim(0)
            tidied = seen
        seen = pool.calls
