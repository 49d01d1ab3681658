"""Simple ways to name a culprit, to measure Inquest against. Each ranks the services of any recording.

NSigma and BARO are the `rcaeval` package's own code (Pham et al., "RCAEval", WWW 2025), installed by the `baselines`
extra. Both need to be told when the fault began, and are given the truth, which Inquest is not.
"""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from functools import cache, partial
from types import ModuleType
from typing import TYPE_CHECKING
from unittest.mock import Mock

import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence.recording import Recording

if TYPE_CHECKING:
    import pandas as pd

Baseline = Callable[[Recording, float], list[str]]
"""Given a recording and the time of the onset, the services, most suspect first."""

INSTALL = "pip install -e '.[baselines]'"


def error_lines(recording: Recording, onset: float) -> list[str]:
    """The services by how many ERROR lines they logged since the onset. Lines without a time count too."""
    logs = recording.evidence.logs
    recent = pc.greater_equal(logs["time"].cast(pa.int64()), round(onset * 1e6)).fill_null(True)
    loud = pc.match_substring_regex(logs["line"], r'\b(ERROR|FATAL)\b|(?i:(level|severity)"?[=:] ?"?(error|fatal))')
    counts = logs.filter(pc.and_(recent, loud)).group_by("service").aggregate([([], "count_all")]).drop_null()
    return counts.sort_by([("count_all", "descending"), ("service", "ascending")])["service"].to_pylist()


def wide_metrics(recording: Recording) -> "pd.DataFrame":
    """The metrics as `rcaeval` takes them: `time` in seconds, and a column `service/metric`, averaged over pods."""
    table = recording.evidence.metrics.select(["time", "service", "metric", "value"]).drop_null()
    series = pc.binary_join_element_wise(table["service"], table["metric"], "/")
    long = pa.table({"time": pc.divide(table["time"].cast(pa.int64()), 1_000_000), "series": series})
    long = long.append_column("value", table["value"]).filter(pc.is_finite(table["value"]))
    wide = long.to_pandas().pivot_table(index="time", columns="series", values="value")
    return wide.ffill().bfill().reset_index()


def _ranked(method: str, recording: Recording, onset: float) -> list[str]:
    if not len(recording.evidence.metrics):
        return []
    data = wide_metrics(recording)
    if not data["time"].min() < onset <= data["time"].max():
        return []
    ranks = _methods()[method](data, inject_time=onset, dataset="recording")["ranks"]
    return list(dict.fromkeys(series.split("/")[0] for series in ranks))


nsigma: Baseline = partial(_ranked, "nsigma")
baro: Baseline = partial(_ranked, "baro")


@cache
def _methods() -> dict[str, Callable[..., dict[str, list[str]]]]:
    # Importing the package imports its causal methods too, which need some 400 pinned packages and are not used here.
    for unused in ("rcd", "mmrcd", "torai"):
        sys.modules.setdefault(f"RCAEval.e2e.{unused}", Mock(ModuleType(unused), **{unused: None}))
    return {
        "nsigma": importlib.import_module("RCAEval.e2e").nsigma,
        "baro": importlib.import_module("RCAEval.e2e.baro").baro,
    }


def installed() -> dict[str, Baseline]:
    """The baselines that can run here, by name, already imported so that timing them is fair."""
    found: dict[str, Baseline] = {"most ERROR lines": error_lines}
    if importlib.util.find_spec("RCAEval"):
        _methods()
        found |= {"NSigma": nsigma, "BARO": baro}
    return found
