"""Recordings that other tools wrote carelessly."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from inquest.cli import inquest

RECORDED = Path(__file__).parents[1] / "recording/format-1"


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(RECORDED, tmp_path / "copy"))


def replay(folder):
    return CliRunner().invoke(inquest, ["replay", "-o", "json", str(folder)], catch_exceptions=False)


def test_a_stray_space_or_a_capital_letter_changes_no_verdict(folder):
    expected = json.loads(replay(folder).stdout)["status"]
    (folder / "objects.parquet").rename(folder / "Objects.parquet")
    manifest = folder / "recording.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"namespace": "shop "}))
    assert json.loads(replay(folder).stdout)["status"] == expected


def test_a_small_file_whose_ids_unpack_to_gigabytes_is_refused(folder):
    rows = 10_000
    ids = pa.DictionaryArray.from_arrays(pa.array([0] * rows, pa.int32()), ["f" * 2**20])
    spans = pa.table({"time": pa.array([1] * rows, pa.timestamp("s")), "service": ["cart"] * rows, "trace_id": ids})
    pq.write_table(spans, folder / "spans.parquet", store_schema=False, dictionary_pagesize_limit=2**22)
    result = replay(folder)
    assert (result.exit_code, "unpacks to 9.8 GiB" in result.stderr) == (1, True)
