import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from inquest.errors import RecordingError
from inquest.evidence import folder as disk
from inquest.evidence.recording import Recording
from inquest.evidence.tables import SCHEMAS, TABLES, TELEMETRY, TIME, Window

T = datetime(2026, 3, 1, 12, tzinfo=UTC)
MANIFEST = {"format": 1, "namespace": "shop", "start": "2026-03-01T11:50:00Z", "end": "2026-03-01T12:05:00Z"}
SPAN = {"time": pa.array([T], TIME), "service": ["cart"], "duration": [0.25], "error": [True], "kind": ["server"]}
quick = settings(max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def write(folder: Path, manifest=MANIFEST, **tables) -> Path:
    folder.mkdir(exist_ok=True)
    text = manifest if isinstance(manifest, bytes) else json.dumps(manifest).encode()
    (folder / "recording.json").write_bytes(text)
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")
    return folder


def refusal(folder: Path) -> str:
    with pytest.raises(RecordingError) as error:
        Recording.open(folder)
    assert "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("time", pa.array([T.replace(tzinfo=None)], pa.timestamp("us"))),
        ("time", pa.array([int(T.timestamp()) * 10**9 + 7], pa.timestamp("ns", "UTC"))),
        ("time", pa.array([T], pa.timestamp("ms", "+05:30"))),
        ("time", ["2026-03-01T17:30:00+05:30"]),
        ("time", ["2026-03-01 12:00:00"]),
        ("time", ["2026-03-01T12:00:00.000Z"]),
        ("service", pa.array(["cart"]).dictionary_encode()),
        ("service", pa.array(["cart"], pa.large_string())),
        ("service", pa.array(["cart"], pa.string_view())),
        ("service", [b"cart"]),
        ("duration", pa.array([0.25], pa.float32())),
        ("duration", [timedelta(milliseconds=250)]),
        ("duration", ["0.25"]),
        ("error", [1]),
        ("error", ["true"]),
        ("kind", ["SPAN_KIND_SERVER"]),
        ("pod", pa.nulls(1)),
        ("pod", pa.nulls(1, pa.float64())),
        ("parent_id", [""]),
        ("extra", [{"of": "ours"}]),
    ],
)
def test_other_reasonable_types_read_the_same(tmp_path, column, values):
    plain = Recording.open(write(tmp_path / "a", spans=SPAN)).evidence.spans
    assert Recording.open(write(tmp_path / "b", spans=SPAN | {column: values})).evidence.spans == plain
    assert plain.schema == SCHEMAS["spans"]
    assert {key: value for key, value in plain.to_pylist()[0].items() if value is not None} == {
        "time": T,
        "service": "cart",
        "duration": 0.25,
        "error": True,
        "kind": "server",
    }


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (SPAN | {"time": [1772366400]}, "column time holds int64 values that are not UTC timestamps"),
        (SPAN | {"time": ["yesterday"]}, "column time holds string values"),
        (SPAN | {"time": pa.array([1772366400 * 10**6], pa.timestamp("ms"))}, "column time holds timestamp[ms]"),
        (SPAN | {"duration": ["slow"]}, "column duration holds string values that are not numbers"),
        (SPAN | {"service": [b"\xff"]}, "column service holds binary values"),
        (SPAN | {"service": [["cart"]]}, "column service holds nested values"),
        ({"timestamp": [T], "service": ["cart"]}, "has no column time (it has timestamp, service)"),
    ],
)
def test_a_column_that_cannot_be_understood_is_named(tmp_path, columns, message):
    assert f"spans.parquet: {message}" in refusal(write(tmp_path, spans=columns))


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (b"", "not valid JSON"),
        (b'{"format": 1,}', "line 1 column"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        pytest.param(b"[" * 100_000, "not valid JSON", id="deep"),
        pytest.param(b" " * (5 << 20), "larger than 4 MiB", id="large"),
        ([], "should hold a JSON object"),
        ({"format": 2, "all": "new"}, "format 2 is newer than this Inquest reads (1)"),
        (MANIFEST | {"format": None}, "format: Field required"),
        (MANIFEST | {"namespace": ""}, "namespace: String should have at least 1"),
        (MANIFEST | {"end": "2026-03-01T11:00:00Z"}, "end is before start"),
        (MANIFEST | {"end": "9999-12-31T23:59:59-05:00"}, "out of range"),
        (MANIFEST | {"start": "2026-03-01T11:50:00"}, "start: Input should have timezone info"),
        (MANIFEST | {"spec": {"startedAt": "noon"}}, "spec.startedAt: Input should be a valid datetime"),
        (MANIFEST | {"coverage": [{"table": "logs"}]}, "coverage.0.source"),
    ],
)
def test_a_broken_manifest_is_explained(tmp_path, manifest, message):
    said = refusal(write(tmp_path, manifest))
    assert said.startswith(f"{tmp_path}/recording.json: ")
    assert message in said


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_as_people_save_it(tmp_path, encoding):
    typed = MANIFEST | {"end": "2026-03-01T17:35:00+05:30", "spec": None, "note": "ours"}
    text = json.dumps(typed, indent=2).replace("\n", "\r\n").encode(encoding)
    assert Recording.open(write(tmp_path / "a", text)).manifest == Recording.open(write(tmp_path / "b")).manifest


def test_what_is_no_recording_is_explained(tmp_path):
    assert refusal(tmp_path / "gone") == f"{tmp_path}/gone: no such folder"
    assert refusal(tmp_path) == f"{tmp_path}: has no recording.json"
    case = write(tmp_path / "case", spans=SPAN)
    assert refusal(tmp_path).endswith(f"did you mean {case}?")
    assert refusal(case / "recording.json").endswith("a recording is a folder")
    (case / "logs.parquet").symlink_to("gone")
    assert refusal(case) == f"{case}/logs.parquet: is not a file"


@pytest.mark.parametrize("content", [b"", b"time,line\n", b"PAR1" + bytes(64) + b"PAR1"])
def test_a_file_that_is_not_parquet_is_named(tmp_path, content):
    (write(tmp_path) / "logs.parquet").write_bytes(content)
    assert "logs.parquet: not a readable Parquet file" in refusal(tmp_path)


def test_limits_hold_before_anything_is_unpacked(tmp_path, monkeypatch):
    lines = pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int32()), 100_000), ["x" * 2**20])
    assert "unpacks to 97.7 GiB, and the limit is 2 GiB" in refusal(write(tmp_path, logs={"line": lines}))
    monkeypatch.setattr(disk, "MAX_ROWS", 99_999)
    assert "has 100,000 rows, and the limit is 99,999" in refusal(tmp_path)


def test_a_long_repeated_line_is_refused_also_in_a_later_row_group(tmp_path):
    path = write(tmp_path) / "logs.parquet"
    with pq.ParquetWriter(
        path, pa.schema({"line": pa.dictionary(pa.int32(), pa.string())}), store_schema=False
    ) as file:
        for text in ("short", "x" * 2**19):
            rows = pa.array([None, *[0] * 100_000], pa.int32())
            file.write_table(pa.table({"line": pa.DictionaryArray.from_arrays(rows, [text])}))
    assert "unpacks to 48.8 GiB" in refusal(tmp_path)


def test_a_file_of_many_batches_is_read_whole_and_in_time_order(tmp_path):
    numbers = range(70_000, 0, -1)
    logs = {
        "time": pa.array([int(T.timestamp()) * 10**6 + n for n in numbers], TIME),
        "service": ["cart"] * len(numbers),
        "trace_id": [f"t{n}" if n % 2 else "" for n in numbers],
        "line": [f"order {n} password=p{n}" if n % 1000 == 0 else f"order {n}" for n in numbers],
    }
    read = Recording.open(write(tmp_path, logs=logs)).evidence.logs
    assert read["service"].to_pylist() == logs["service"]
    assert read["trace_id"].to_pylist() == [trace or None for trace in logs["trace_id"][::-1]]
    assert read["line"].to_pylist() == [f"order {n}" + " password=[redacted]" * (n % 1000 == 0) for n in numbers[::-1]]


def test_rows_that_say_nothing_are_dropped_and_undated_lines_stay(tmp_path):
    metrics = {"time": [T, T, T, T, None], "metric": ["cpu"] * 5, "value": [1, None, float("nan"), float("inf"), 2]}
    recording = Recording.open(write(tmp_path, metrics=metrics, logs={"line": ["a", None]}))
    read = recording.read(Window(0, recording.now()))
    assert (read.metrics["value"].to_pylist(), read.logs["line"].to_pylist()) == ([1], ["a"])


def test_a_missing_file_is_a_gap_even_if_the_manifest_says_it_was_covered(tmp_path):
    covered = [{"table": table, "source": "x", "window": [0, 2e9]} for table in ("logs", "spans")]
    read = Recording.open(write(tmp_path, MANIFEST | {"coverage": covered}, spans=SPAN)).read(Window(0, 2e9))
    assert [each.table for each in read.coverage] == ["spans"]
    assert {gap.table for gap in read.gaps if gap.unset} == {"metrics", "logs"}


def test_secrets_are_redacted_on_entry_and_so_in_a_copy(tmp_path):
    body = {"kind": "Pod", "spec": {"containers": [{"env": [{"name": "DB_PASSWORD", "value": "hunter2"}]}]}}
    folder = write(
        tmp_path / "a",
        MANIFEST | {"spec": {"symptom": "password=hunter2"}, "gaps": [{"table": "spans", "message": "pwd=hunter2"}]},
        logs={"line": ["postgres://app:hunter2@db:5432"]},
        objects={"kind": ["Pod"], "body": [json.dumps(body)]},
    )
    Recording.open(folder).save(tmp_path / "b")
    manifest, tables = disk.read(tmp_path / "b")
    kept = repr([manifest, *(table.to_pylist() for table in tables.values())])
    assert "hunter2" not in kept
    assert "db:5432" in kept


def test_saving_replaces_nothing(tmp_path):
    recording = Recording.open(write(tmp_path / "a", spans=SPAN))
    (target := tmp_path / "b").mkdir()
    (target / "notes.txt").write_text("mine")
    recording.save(target)
    before = {path: path.read_bytes() for path in target.iterdir()}
    with pytest.raises(RecordingError, match="already holds"):
        recording.save(target)
    with pytest.raises(RecordingError, match="is not a folder"):
        recording.save(target / "notes.txt")
    assert {path: path.read_bytes() for path in target.iterdir()} == before
    assert before[target / "notes.txt"] == b"mine"


def test_a_save_that_fails_leaves_no_half_recording(tmp_path, monkeypatch):
    recording = Recording.open(write(tmp_path / "a", spans=SPAN))

    def full(*_args, **_options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pq, "write_table", full)
    with pytest.raises(RecordingError, match="No space left on device"):
        recording.save(tmp_path / "b")
    assert list((tmp_path / "b").iterdir()) == []


def rows(name):
    kinds = {
        TIME: st.integers(1, 10**9).map(lambda us: T + timedelta(microseconds=us)),
        pa.float64(): st.floats(-1e9, 1e9),
        pa.bool_(): st.booleans(),
        pa.string(): st.text("abé\n'", min_size=1, max_size=4),
    }
    columns = {column.name: kinds[column.type] for column in SCHEMAS[name]}
    columns["namespace"] = st.text("ab-", min_size=1, max_size=4)  # Space around one is dropped on purpose.
    return st.lists(st.fixed_dictionaries(columns), min_size=1, max_size=3)


@settings(quick, max_examples=25)
@given(st.fixed_dictionaries({}, optional={name: rows(name) for name in TABLES}))
def test_a_recording_survives_saving(tmp_path_factory, tables):
    folder = tmp_path_factory.mktemp("round")
    tables = {name: pa.Table.from_pylist(each, SCHEMAS[name]) for name, each in tables.items()}
    first = Recording.open(write(folder / "a", **tables))
    first.save(folder / "b")
    assert Recording.open(folder / "b").evidence == first.evidence
    for name, table in tables.items():
        assert first.evidence.table(name) == (table.sort_by("time") if name in TELEMETRY else table)


@quick
@given(st.sampled_from(["recording.json", "spans.parquet"]), st.floats(0, 1), st.binary(max_size=4), st.booleans())
def test_damage_anywhere_gives_a_recording_or_one_line(tmp_path, name, where, noise, truncate):
    file = write(tmp_path, spans=SPAN) / name
    content = file.read_bytes()
    at = int(where * len(content))
    file.write_bytes(content[:at] + noise + (b"" if truncate else content[at + len(noise) :]))
    try:
        Recording.open(tmp_path).evidence.spans.validate(full=True)
    except RecordingError as error:
        assert name in str(error)
        assert "\n" not in str(error)
