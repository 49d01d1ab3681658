"""A recording on disk: `recording.json` and Parquet files.

Other tools write recordings too, so the reader takes any column type that can mean only one thing, and refuses the
rest by file and column. The writer replaces no file, and writes the manifest last: a folder that has one is whole.

Parquet is imported where it is used: its libraries take 12 MiB, and the operator reads no recordings.
"""

import json
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, StringConstraints, ValidationError, model_validator

from inquest.errors import RecordingError
from inquest.evidence.batches import BATCH
from inquest.evidence.tables import SCHEMAS, TABLES, TELEMETRY, TIME, Coverage, Gap, Table, Window, conform
from inquest.resource.base import Model, Time
from inquest.resource.spec import Spec

FORMAT = 1
MANIFEST = "recording.json"
FILES: dict[str, Table] = {name: name for name in TABLES} | {"history": "metrics", "queries": "metrics"}
"""Each Parquet file's name, and the table whose columns it has."""
VARIANTS: dict[Table, str] = {"metrics": "metrics-variants", "spans": "spans-variants"}
FILES |= {name: table for table, name in VARIANTS.items()}
READS = "reads"
"""The file with the places of each read's rows. See `journal`."""

MAX_MANIFEST = 4 << 20
MAX_ROWS = 20_000_000  # A file's. Twenty times a very large incident.
MAX_BYTES = 2 << 30  # A file's, unpacked. It is as much as one Arrow array of text holds.

_REQUIRED: dict[Table, tuple[str, ...]] = {
    "metrics": ("time", "metric", "value"),
    "spans": ("time", "service"),
    "logs": ("line",),
    "calls": ("caller", "callee"),
    "objects": ("kind", "body"),
}
"""A file without one of these columns is something else, and a row without one of these values says nothing."""

_IDS = ("trace_id", "span_id", "parent_id")
_VARIED = (*_IDS, "line")
_LAST_TIME = 7_258_118_400_000_000  # The year 2200 in microseconds. Beyond it a time has the wrong unit.


@dataclass(frozen=True)
class DatedGap(Gap):
    """A gap of one read, which says nothing about other times."""

    window: Window = field(kw_only=True)


class Seen(Model):
    """What reading some rows covered, and what it missed."""

    coverage: list[Coverage] | None = None
    gaps: list[DatedGap | Gap] = Field([])


class LoggedRead(Seen):
    """One table's part of one read of the live run."""

    table: Table
    window: Window
    focus: list[str] | None = None
    rows: int = Field(ge=0)
    among: int
    """How many rows the table and its variants had."""


class Manifest(Seen):
    """The content of `recording.json`."""

    format: Literal[1]
    namespace: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=253)]
    start: Time
    end: Time
    spec: Spec = Field(default_factory=Spec)
    cut: Time | None = None
    history: Seen | None = None
    """For `history.parquet`, the coarse scan for slow ramps."""
    queries: dict[str, Seen] = Field({})
    """For `queries.parquet`, by the PromQL that an investigator asked for, which is its rows' `metric`."""
    reads: list[LoggedRead] = Field([], max_length=1000)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.end < self.start:
            raise ValueError("end is before start")
        if not 0 <= self.start.timestamp() <= self.end.timestamp() <= _LAST_TIME / 1e6:
            raise ValueError("start and end should lie between 1970 and 2200")
        return self


def read(folder: Path) -> tuple[Manifest, dict[str, pa.Table]]:
    with _blaming(folder):
        if not folder.is_dir():
            raise RecordingError(f"{folder}: {'a recording is a folder' if folder.exists() else 'no such folder'}")
        if not (folder / MANIFEST).is_file():
            inner = next(folder.glob(f"*/{MANIFEST}"), None)
            raise RecordingError(f"{folder}: has no {MANIFEST}" + (f"; did you mean {inner.parent}?" if inner else ""))
        present: dict[str, Path] = {}
        for path in sorted(folder.iterdir()):
            name, _, ending = path.name.strip().lower().rpartition(".")
            if ending != "parquet":
                continue
            if name in FILES and present.setdefault(name, path) != path:
                raise RecordingError(f"{folder}: has both {present[name].name} and {path.name}")
            if f"{name}s" in FILES and not (folder / f"{name}s.parquet").exists():
                raise RecordingError(f"{path}: should be called {name}s.parquet")
    manifest = _manifest(folder / MANIFEST)
    with ThreadPoolExecutor(2) as pool:
        tables = {name: pool.submit(_table, present[name], table) for name, table in FILES.items() if name in present}
    return manifest, {name: table.result() for name, table in tables.items()}


def read_places(folder: Path) -> dict[str, pa.Table]:
    """`reads.parquet` by its name, if it is there."""
    import pyarrow.parquet as pq

    with _blaming(path := folder / f"{READS}.parquet", "not a readable Parquet file: "):
        if not path.is_file():
            return {}
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            if file.metadata.num_rows > MAX_ROWS or file.schema_arrow != pa.schema({"row": pa.int32()}):
                raise RecordingError(f"{path}: should have one column, row, of at most {MAX_ROWS:,} 32-bit integers")
            return {READS: file.read(use_threads=False)}


def prepare(folder: Path) -> None:
    """Make the folder, or raise why a recording cannot be written to it."""
    with _blaming(folder):
        if folder.exists() and not folder.is_dir():
            raise RecordingError(f"{folder}: is not a folder")
        folder.mkdir(parents=True, exist_ok=True)
        if taken := {path.name for path in folder.iterdir()} & {MANIFEST, *(f"{name}.parquet" for name in FILES)}:
            raise RecordingError(f"{folder}: already holds {max(taken)}; choose another folder")
        tempfile.TemporaryFile(dir=folder).close()


def write(folder: Path, manifest: Manifest, tables: Mapping[str, pa.Table]) -> None:
    import pyarrow.parquet as pq

    prepare(folder)
    written = []
    try:
        with _blaming(folder):
            for name, table in tables.items():
                with (path := folder / f"{name}.parquet").open("xb") as file:
                    written.append(path)
                    pq.write_table(table, file, compression="zstd", write_page_checksum=True)
            with (path := folder / MANIFEST).open("x", encoding="utf-8") as text:
                written.append(path)
                content = manifest.wire()
                last = {key: content.pop(key) for key in Seen.model_fields if key in content}
                text.write(json.dumps(content | last, indent=1) + "\n")
    except BaseException:
        for path in written:
            path.unlink(missing_ok=True)
        raise


@contextmanager
def _blaming(path: Path, problem: str = "") -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RecursionError, pa.ArrowException) as error:
        if isinstance(error, OSError) and error.errno:
            raise RecordingError(f"{path}: {(error.strerror or '').rpartition('] ')[2]}") from None
        raise RecordingError(f"{path}: {problem}{str(error).partition(chr(10))[0][:200]}") from None


def _manifest(path: Path) -> Manifest:
    with _blaming(path, "not valid JSON: "):
        if path.stat().st_size > MAX_MANIFEST:
            raise RecordingError(f"{path}: larger than {MAX_MANIFEST >> 20} MiB")
        content = json.loads(path.read_bytes())
    if not isinstance(content, dict):
        raise RecordingError(f"{path}: should hold a JSON object")
    if isinstance(version := content.get("format"), int) and version > FORMAT:
        raise RecordingError(f"{path}: format {version} is newer than this Inquest reads ({FORMAT}); upgrade Inquest")
    try:
        return Manifest.model_validate({key: value for key, value in content.items() if value is not None})
    except ValidationError as error:
        raise RecordingError(f"{path}: {first_problem(error)}") from None
    except OverflowError:
        raise RecordingError(f"{path}: holds a time that is out of range") from None


def first_problem(error: ValidationError) -> str:
    first = error.errors(include_input=False)[0]
    return ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, "))))


def _table(path: Path, name: Table) -> pa.Table:
    with _blaming(path, "not a readable Parquet file: "):
        if not path.is_file():
            raise RecordingError(f"{path}: is not a file")
        packed = _unpacked(path, name)
    order = (
        _in_time_order(_column(path, name, "time", packed["time"])) if name in TELEMETRY and "time" in packed else None
    )
    # One column at a time, so that no more than one is ever held twice.
    columns = {column: _column(path, name, column, packed.pop(column), order) for column in list(packed)}
    table = conform(name, pa.table({column: v for column, v in columns.items() if v.null_count < len(v)}))
    for column in _REQUIRED[name]:
        if table[column].null_count:
            table = table.filter(table[column].is_valid())
    if name == "metrics" and not pc.all(finite := pc.is_finite(table["value"]), min_count=0).as_py():
        table = table.filter(finite)
    return table


def _in_time_order(time: pa.ChunkedArray) -> pa.Array | None:
    """In time order a window is a slice, not a copy. Undated lines have only their place in the file, and keep it."""
    if time.null_count or pc.all(pc.less_equal(time[:-1], time[1:]), min_count=0).as_py():
        return None
    return pc.sort_indices(time)


def _column(
    path: Path, name: Table, column: str, given: pa.ChunkedArray, order: pa.Array | None = None
) -> pa.ChunkedArray:
    wanted = SCHEMAS[name].field(column).type
    try:
        parts = (given if order is None else given.take(order)).chunks
        return pa.chunked_array([piece for part in parts for piece in _pieces(part, name, column)], wanted)
    except (pa.ArrowException, ValueError):
        expected = "UTC timestamps" if wanted == TIME else {"double": "numbers"}.get(str(wanted), f"{wanted}s")
        held = given.type.value_type if pa.types.is_dictionary(given.type) else given.type
        raise RecordingError(f"{path}: column {column} holds {held} values that are not {expected}") from None


def _unpacked(path: Path, name: Table) -> dict[str, pa.ChunkedArray]:
    """The file's known columns. Repeated text stays a dictionary until its full size is known to be within limits."""
    import pyarrow.parquet as pq

    metadata = pq.read_metadata(path)
    names = metadata.schema.to_arrow_schema().names
    if missing := [column for column in _REQUIRED[name] if column not in names]:
        if not metadata.num_rows:
            return {}
        raise RecordingError(f"{path}: has no column {missing[0]} (it has {', '.join(names)[:200]})")
    if metadata.num_rows > MAX_ROWS:
        raise RecordingError(f"{path}: has {metadata.num_rows:,} rows, and the limit is {MAX_ROWS:,}")
    _check_size(path, sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)))
    known = [column for column in SCHEMAS[name].names if column in names]
    groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    if nested := [leaf.path for leaf in metadata.schema if leaf.path.partition(".")[0] in known and "." in leaf.path]:
        raise RecordingError(f"{path}: column {nested[0].partition('.')[0]} holds nested values")
    _check_size(path, metadata.num_rows * sum(leaf.length or 0 for leaf in metadata.schema if leaf.path in known))
    # Arrow cannot read the delta encodings as a dictionary.
    delta = {chunk.path_in_schema for chunk in chunks if any("DELTA" in encoding for encoding in chunk.encodings)}
    varied = [c for c in known if (c in _IDS and c in delta) or (c in _VARIED and _fits(path, metadata, c))]
    repeated = [column for column in known if column not in varied]
    with pq.ParquetFile(path, metadata=metadata, read_dictionary=repeated, page_checksum_verification=True) as file:
        tables = [file.read(repeated, use_threads=False)]
        if varied and metadata.num_rows:
            tables.append(pa.Table.from_batches(file.iter_batches(BATCH, columns=varied, use_threads=False)))
    columns = {column: table[column] for table in tables for column in table.column_names}
    _check_size(path, sum(_full_size(part) for column in columns.values() for part in column.chunks))
    return columns


def _fits(path: Path, metadata: Any, column: str) -> bool:
    """Whether a long column is safe to unpack at once: even its longest repeated value in every row would fit.

    To make a dictionary of values that hardly repeat takes five times as long as to read them.
    """
    import pyarrow.parquet as pq

    if metadata.num_rows <= BATCH:
        return False
    with pq.ParquetFile(path, metadata=metadata, read_dictionary=[column], page_checksum_verification=True) as file:
        if not pa.types.is_dictionary(file.schema_arrow.field(column).type):
            return False
        # A row group's first row brings its whole dictionary with it.
        groups = (file.iter_batches(1, [group], [column], use_threads=False) for group in range(file.num_row_groups))
        firsts = (batch[column] for group in groups for batch in islice(group, 1))
        longest = [pc.max(pc.binary_length(first.dictionary)).as_py() or MAX_BYTES for first in firsts]
    return bool(max(longest) * metadata.num_rows <= MAX_BYTES)


def _full_size(part: pa.Array) -> int:
    if not pa.types.is_dictionary(part.type):
        return int(part.nbytes)
    return pc.sum(pc.binary_length(part.dictionary).take(part.indices)).as_py() or 0


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise RecordingError(f"{path}: unpacks to {size / 2**30:,.1f} GiB, and the limit is {MAX_BYTES >> 30} GiB")


def _pieces(part: pa.Array, name: Table, column: str) -> list[pa.Array]:
    """Where every row has the same value, such as the namespace, one batch's memory serves for all."""
    if pa.types.is_dictionary(part.type) and len(part.dictionary) == 1 and not part.null_count:
        batch = _converted(part[:BATCH], name, column)
        return [batch[: len(part) - start] for start in range(0, len(part), BATCH)]
    return [_converted(part, name, column)]


def _converted(part: pa.Array, name: Table, column: str) -> pa.Array:
    wanted = SCHEMAS[name].field(column).type
    if part.null_count == len(part):
        return pa.nulls(len(part), wanted)
    if pa.types.is_dictionary(part.type):
        return _converted(part.dictionary, name, column).take(part.indices)
    if wanted == TIME:
        return _times(part)
    if pa.types.is_duration(part.type) and column == "duration":
        return pc.divide(part.cast(pa.duration("ns")).cast(pa.int64()).cast(wanted, safe=False), 1e9)
    if wanted != pa.string():
        return part.cast(wanted, safe=False)
    text = part.cast(wanted)
    text.validate(full=True)
    if (name, column) == ("spans", "kind"):
        text = pc.replace_substring(pc.utf8_lower(text), "span_kind_", "")
    if column == "namespace":
        text = pc.utf8_trim_whitespace(text)
    if column != "line" and pc.any(empty := pc.equal(pc.binary_length(text), 0)).as_py():
        text = pc.if_else(empty, None, text)
    return text


def _times(part: pa.Array) -> pa.Array:
    """A time with no zone is UTC, as the format says. A number is refused, because it has no unit."""
    if not pa.types.is_timestamp(part.type):
        text = part.cast(pa.string())
        zoned = pc.match_substring_regex(text, r":\d\d(\.\d+)?(Z|[+-][\d:]+)$")
        part = pc.if_else(zoned, text, pc.binary_join_element_wise(text, "Z", "")).cast(pa.timestamp("ns", "UTC"))
    times = part.cast(options=pc.CastOptions(TIME, allow_time_truncate=True))
    first, last = (time.value for time in pc.min_max(times).values())
    if not 0 <= first <= last <= _LAST_TIME:
        raise ValueError("out of range")
    return times
