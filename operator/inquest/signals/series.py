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
        who, trace = (None if column is None else column[which] for column in (self.who, self.trace))
        return Series(self.time[which], self.value[which], who, self.names, trace)

    def __len__(self) -> int:
        return len(self.time)

    def parties(self) -> Counter[str]:
        if self.who is None:
            return Counter()
        indices, counts = np.unique(self.who, return_counts=True)
        return Counter({self.names[index]: int(count) for index, count in zip(indices, counts, strict=True)})


EMPTY = Series(np.empty(0), np.empty(0))


def encode(column: pa.ChunkedArray | pa.Array) -> tuple[Ints, list[str]]:
    """A text column as indices into its distinct values. Null is the empty text."""
    encoded = _encoded(column)
    return encoded.indices.to_numpy().astype(np.int64), encoded.dictionary.to_pylist()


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
        combined += key[rows]
    # Rows mostly come in time order, and then a stable sort of small numbers is many times faster.
    in_order = bool((time[1:] >= time[:-1]).all())
    order = np.argsort(combined, kind="stable") if in_order else np.lexsort((time[rows], combined))
    rows, starts = rows[order], np.flatnonzero(np.diff(combined[order], prepend=-1))
    del combined, order  # A generator would keep them until its caller is done.
    labels = zip(*(key[rows[starts]].tolist() for key in keys), strict=True)
    for label, (start, end) in zip(labels, pairwise([*starts.tolist(), len(rows)]), strict=True):
        yield label, rows[start:end]


def find(haystack: Ints, needles: Ints) -> Ints:
    """The position of each needle in the haystack, or -1."""
    if not len(haystack):
        return np.full(len(needles), -1)
    order = np.argsort(haystack, kind="stable")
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
