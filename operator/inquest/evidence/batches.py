"""Work on a large column or table, a batch of rows at a time."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import pyarrow as pa

T = TypeVar("T")
BATCH = 65_536
"""Rows. Each step copies its text, so a batch bounds the memory. Arrow compiles a pattern anew for each."""


def in_batches(work: Callable[[Any], T], rows: pa.Array | pa.ChunkedArray | pa.Table) -> list[T]:
    """The results in order, and at least one. Arrow frees the interpreter's lock, so batches run in parallel."""
    if len(rows) <= BATCH:
        return [work(rows)]
    with ThreadPoolExecutor(min(pa.cpu_count(), 4)) as pool:  # The count is the node's, whatever the pod's limit.
        return list(pool.map(work, (rows.slice(start, BATCH) for start in range(0, len(rows), BATCH))))


def give_back(rows: int) -> None:
    """After work on this many rows. The allocator keeps what was freed, which on a large input is 100 MiB or more."""
    if rows > 8 * BATCH:
        pa.default_memory_pool().release_unused()


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The column in one piece, without a copy if it is."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
