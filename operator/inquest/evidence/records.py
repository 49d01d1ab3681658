"""Log lines made into records: a stack trace becomes one row, and each row gets its level and its exception.

A container runtime splits a trace into lines, and the lines of other pods come between them. One pass finds the stack
frames. Only the lines near those are looked at more closely, so a log without traces costs little.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from inquest.evidence import stacktraces as shapes
from inquest.evidence.batches import in_batches, whole
from inquest.evidence.levels import levels
from inquest.evidence.redaction import redact_column

MAX_RECORD = 16_000  # Characters. The exception is taken from the whole trace first.
MAX_PAUSE = 1_000_000  # Microseconds between two lines of a trace. It is written at once, but may be read in pieces.
REACH = 30  # Lines before or after a frame that may be part of its trace, as a long message is.

# A line that begins with a time, a level, an address or a JSON object is a record of its own.
_OWN = (
    r"[ \[(]*(?:[0-9]{4}[-/][0-9]{2}|[0-9]{2}:[0-9]{2}:|[0-9]+\.[0-9]+\.[0-9]+\.|[A-Z][a-z]{2} +[0-9]+,? )"
    r"|[ \[]*(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL|CRITICAL|SEVERE)\b|(?:trce|dbug|info|warn|fail|crit): "
    r'|[DIWEF](?:[0-9]{4} |, \[)|\{"|(?:time|ts|level)='
)
# A frame after a line break, which in JSON is escaped.
_HOLDS_TRACE = r"(?:\n|\\n)(?:(?:[ \t|]|\\t)+(?:at |File |from |[^ ]+\.go:)|[^ ]+\.rb:[0-9])"

Mask = NDArray[np.bool_]
Rows = NDArray[np.int64]


def records(logs: pa.Table, writers: Rows | None = None) -> pa.Table:
    """`logs` is in the order of writing. `writers` numbers each row's container; without it, pods are told apart.

    A level or an exception that a row already has is kept, and records pass through unchanged.
    """
    if not len(logs):
        return logs
    frames = _matching(logs["line"], shapes.FRAME)
    if frames.any():
        logs = _joined(logs, frames, _writers(logs) if writers is None else writers)
    batches = in_batches(_described, logs.select(["line", "level", "exception"]))
    for name, chunks in zip(("line", "level", "exception"), zip(*batches, strict=True), strict=True):
        logs = _with(logs, name, pa.chunked_array(chunks, pa.string()))
    return logs


def _described(batch: pa.Table) -> tuple[pa.Array, pa.Array, pa.Array]:
    lines, level, exception = map(whole, batch.columns)
    level = pc.coalesce(level, levels(lines)) if level.null_count else level
    traced = pc.and_(exception.is_null(), pc.match_substring_regex(lines, _HOLDS_TRACE)).fill_null(False)
    if traced.true_count:
        distinct = lines.filter(traced).dictionary_encode()
        causes = pa.array([shapes.root_cause(text.as_py()) for text in distinct.dictionary], pa.string())
        exception = pc.replace_with_mask(exception, traced, redact_column(causes).take(distinct.indices))
        if (long := pc.and_(traced, pc.greater(pc.binary_length(lines), MAX_RECORD))).true_count:
            lines = pc.replace_with_mask(lines, long, pc.utf8_slice_codeunits(lines.filter(long), 0, MAX_RECORD))
    return lines, level, exception


def _writers(logs: pa.Table) -> Rows:
    number = np.zeros(len(logs), np.int64)
    for name in ("service", "pod"):
        known = logs[name].unique()
        number = number * len(known) + pc.index_in(logs[name], known).to_numpy()
    return number


def _joined(logs: pa.Table, frames: Mask, writers: Rows) -> pa.Table:
    order = np.argsort(writers.astype(np.min_scalar_type(writers.max())), kind="stable")  # Small integers sort fast.
    seen = np.cumsum(np.pad(frames[order], (REACH + 1, REACH)), dtype=np.int32)
    near = np.flatnonzero(seen[2 * REACH + 1 :] > seen[: len(order)])
    rows = order[near]
    lines = _take(logs["line"], rows)
    times = logs["time"].take(rows).cast(pa.int64()).fill_null(0).to_numpy()
    adjacent = (np.diff(near) == 1) & (np.diff(writers[rows]) == 0) & (np.abs(np.diff(times)) <= MAX_PAUSE)
    follows = _continuing(lines, frames[rows], np.r_[False, adjacent])

    # Lines that only look like part of a trace, with no frame among them, stay as they are.
    block = np.cumsum(~follows)
    member = (np.bincount(block, frames[rows]) > 0)[block] & (np.bincount(block) > 1)[block]
    rows, lines, first = rows[member], lines.filter(member), np.flatnonzero(~follows[member])
    if not len(rows):
        return logs
    texts = pc.binary_join(pa.ListArray.from_arrays(np.r_[first, len(rows)].astype(np.int32), lines), "\n")
    texts = redact_column(pc.utf8_rtrim_whitespace(texts)).take(np.argsort(rows[first]))
    keep, heads = np.ones(len(logs), bool), np.zeros(len(logs), bool)
    keep[rows] = False
    keep[rows[first]] = heads[rows[first]] = True
    logs, heads = logs.filter(keep), heads[keep]
    chunks, done = [], 0
    for chunk in logs["line"].chunks:
        mask, heads = heads[: len(chunk)], heads[len(chunk) :]
        chunks.append(pc.replace_with_mask(chunk, pa.array(mask), texts[done : (done := done + int(mask.sum()))]))
    return _with(logs, "line", pa.chunked_array(chunks, pa.string()))


def _continuing(lines: pa.Array, frame: Mask, adjacent: Mask) -> Mask:
    """Whether each line continues the one before it. `adjacent` says that one writer wrote both in a row."""
    own = (_matching(lines, _OWN) & ~frame) | (joined := _numpy(pc.match_substring(lines, "\n")))
    chain, tail = _matching(lines, shapes.CHAIN) & ~own, _matching(lines, shapes.TAIL) & ~own
    header = _matching(lines, shapes.HEADER) & ~own & ~frame
    python = _matching(lines, shapes.PYTHON_FRAME)

    def before(kind: Mask, among: Mask) -> Mask:
        """Whether the nearest earlier line `among` those is of the kind, and of the same burst of lines."""
        last = _last(among)[:-1]
        return np.insert((last >= _last(~adjacent)[1:]) & kind[np.maximum(last, 0)], 0, False)

    # Python ends a trace with its exception, whatever that is called.
    raised = ~own & ~tail & ~chain & before(python, ~tail | frame)
    header |= raised
    telling = own | frame | chain | header
    ahead = np.minimum(_next(telling | ~adjacent), len(lines) - 1)
    # The rest of a long message, or the function of a Go frame: more of the same trace comes after it.
    inside = ~telling & before(~own, telling) & (frame | chain)[ahead] & adjacent[ahead]
    function = ~telling & np.r_[_matching(lines, shapes.GO_FRAME)[1:], False]
    # A trace belongs to the error or the warning that was logged with it, and a cause to the trace before it.
    logged = np.zeros(len(lines), bool)
    announced = np.flatnonzero(header & before(own, ~tail | frame))
    announcing = lines.take(_last(~tail)[announced - 1])
    logged[announced] = _numpy(pc.is_in(levels(announcing), pa.array(["warning", "error", "fatal"])))
    caused = before(chain & _numpy(pc.ends_with(lines, ":")), telling) & ~before(frame, frame | header)
    caused |= _matching(lines, shapes.RUBY_HEADER) & before(_matching(lines, shapes.RUBY_FRAME), telling)
    follows = frame | chain | tail | raised | inside | function | logged | (header & caused)
    continuing: Mask = follows & adjacent & ~joined & np.r_[False, ~joined[:-1]]
    return continuing


def _last(mask: Mask) -> Rows:
    """For each place, the last one up to it at which the mask is set; far away if there is none."""
    return np.maximum.accumulate(np.where(mask, np.arange(len(mask)), -(1 << 40)))


def _next(mask: Mask) -> Rows:
    return len(mask) - 1 - _last(mask[::-1])[::-1]


def _matching(lines: pa.Array | pa.ChunkedArray, pattern: str) -> Mask:
    return _numpy(pc.match_substring_regex(lines, f"^(?:{pattern})"))


def _numpy(mask: pa.Array | pa.ChunkedArray) -> Mask:
    return np.asarray(mask.fill_null(False), bool)


def _take(column: pa.ChunkedArray, rows: Rows) -> pa.Array:
    """Arrow's own `take` would first copy the whole column into one piece."""
    wanted = np.zeros(len(column), bool)
    wanted[rows] = True
    return column.filter(wanted).combine_chunks().take((np.cumsum(wanted) - 1)[rows])


def _with(logs: pa.Table, name: str, column: pa.ChunkedArray) -> pa.Table:
    return logs.set_column(logs.column_names.index(name), name, column)
