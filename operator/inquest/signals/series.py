"""The one shape that every signal takes: values in time order under a key."""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from inquest.evidence.tables import Window
from inquest.resource.hypothesis import Signal

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Key(NamedTuple):
    signal: Signal
    subject: str
    detail: str = ""
    route: str = ""
    """Only the requests of this route."""
    peer: str = ""
    """Only the subject's calls to this peer, as the subject sees them."""


@dataclass(slots=True)  # Not frozen, which would make it slower to create.
class Series:
    time: Floats
    value: Floats
    """A metric's value, a duration, or 1 and 0 for an event that did or did not happen."""
    who: Ints | None = None
    """For each sample, the index in `names` of the other party: the pod, the caller or the callee."""
    names: Sequence[str] = ()
    trace: Ints | None = None
    """For each sample, the number of its trace. Only steps have it."""

    def during(self, window: Window) -> "Series":
        start, end = self._bounds(window)
        return self if end - start == len(self.time) else self[start:end]

    def within(self, window: Window) -> Floats:
        """The values of `during`, at less cost."""
        start, end = self._bounds(window)
        return self.value[start:end]

    def _bounds(self, window: Window) -> tuple[int, int]:
        """On a short series, a call into numpy costs more than the whole search."""
        times = self.time.data
        return bisect(times, window.start), bisect(times, window.end)

    def __getitem__(self, which: slice | Mask) -> "Series":
        who, trace = None if self.who is None else self.who[which], None if self.trace is None else self.trace[which]
        return Series(self.time[which], self.value[which], who, self.names, trace)

    def with_values(self, value: Floats) -> "Series":
        """Another measure of the same events."""
        return Series(self.time, value, self.who, self.names, self.trace)

    def __len__(self) -> int:
        return len(self.time)

    def parties(self) -> Counter[str]:
        if self.who is None:
            return Counter()
        indices, counts = np.unique(self.who, return_counts=True)
        return Counter({self.names[index]: int(count) for index, count in zip(indices, counts, strict=True)})


EMPTY = Series(np.empty(0), np.empty(0))
_ZEROS = np.broadcast_to(0.0, 1 << 40)


def flags(happened: Mask) -> Floats:
    """1 and 0, as a series' values. Most services have no failures, and then the zeros take no memory."""
    return happened.astype(float) if np.count_nonzero(happened) else _ZEROS[: len(happened)]


def encode(column: pa.ChunkedArray | pa.Array) -> tuple[Ints, list[str]]:
    """A text column as indices into its distinct values. Null is the empty text."""
    if len(column) and column.null_count == len(column):
        return np.zeros(len(column), np.int64), [""]
    encoded = _encoded(column)
    return encoded.indices.to_numpy().astype(np.int64), encoded.dictionary.to_pylist()


def parties(column: pa.ChunkedArray) -> tuple[Ints, list[str]]:
    """As `encode`, for `Series.who`. Many series copy these indices, so they are as narrow as can be."""
    indices, names = encode(column)
    return indices.astype(np.min_scalar_type(-len(names) - 1)), names


def identify(*columns: pa.ChunkedArray) -> list[Ints]:
    """Numbers for the identifiers in the columns, equal where they are equal, and -1 for none."""
    chunks = [chunk for column in columns for chunk in column.chunks]
    encoded = _encoded(pa.chunked_array(chunks, pa.string()))
    numbers = encoded.indices.to_numpy().astype(np.int64)
    numbers[numbers == pc.index(encoded.dictionary, "").as_py()] = -1
    return np.split(numbers, np.cumsum([len(column) for column in columns])[:-1])


def _encoded(column: pa.ChunkedArray | pa.Array) -> pa.DictionaryArray:
    encoded = pc.dictionary_encode(column.fill_null(""))
    return encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded


def seconds(column: pa.ChunkedArray) -> Floats:
    times: Floats = column.cast(pa.int64()).to_numpy() / 1e6
    return times


def groups(time: Floats, *keys: Ints, where: Mask | None = None) -> Iterator[tuple[tuple[int, ...], Ints]]:
    """Each distinct combination of the keys, with its rows in time order."""
    rows = np.arange(len(time)) if where is None else np.flatnonzero(where)
    if not len(rows):
        return
    sizes = [int(key.max()) + 1 for key in keys]
    combined = np.zeros(len(rows), np.min_scalar_type(-math.prod(sizes) - 1))
    for key, size in zip(keys, sizes, strict=True):
        combined *= size
        combined += key if where is None else key[rows]
    order = in_order(combined, time if where is None else time[rows])
    rows, starts = rows[order], np.flatnonzero(first_of_runs(combined[order]))
    del combined, order  # A generator would keep them until its caller is done.
    labels = zip(*(key[rows[starts]].tolist() for key in keys), strict=True)
    for label, (start, end) in zip(labels, pairwise([*starts.tolist(), len(rows)]), strict=True):
        yield label, rows[start:end]


def in_order(keys: NDArray[np.signedinteger], time: Floats | None = None) -> Ints:
    """The positions by key, then by time, then as they stand. It is `np.lexsort`, several times faster."""
    if time is not None and (time[1:] < time[:-1]).any():
        by_time = np.argsort(time, kind="stable")
        return by_time[in_order(keys[by_time])]
    bits = len(keys).bit_length()
    if keys.itemsize <= 2 or max(int(keys.max(initial=0)), -int(keys.min(initial=0))).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    # numpy's fastest sort is of plain numbers, so each key carries its position in its low bits.
    packed: Ints = np.left_shift(keys, bits, dtype=np.int64)
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def first_of_runs(values: NDArray[np.generic]) -> Mask:
    """True where a value differs from the one before it."""
    first = np.ones(len(values), bool)
    first[1:] = values[1:] != values[:-1]
    return first


def find(haystack: Ints, needles: Ints) -> Ints:
    """The position of each needle in the haystack, or -1."""
    if not len(haystack):
        return np.full(len(needles), -1)
    order = in_order(haystack)
    found = order[np.minimum(np.searchsorted(haystack[order], needles), len(order) - 1)]
    return np.where(haystack[found] == needles, found, -1)


def follow(pointer: Ints) -> Ints:
    """For each position, where the pointers lead to in the end. A position that is its own pointer is an end."""
    for _ in range(len(pointer).bit_length()):  # Each round doubles the distance, and a cycle has no end.
        further = pointer[pointer]
        if np.array_equal(further, pointer):
            break
        pointer = further
    return pointer
