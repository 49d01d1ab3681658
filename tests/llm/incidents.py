"""Simulated incidents, and a brief about one that does not depend on the rules."""

from dataclasses import replace
from functools import cache

import pyarrow as pa

from inquest.evidence.recording import Recording
from inquest.evidence.source import Past
from inquest.evidence.tables import TIME, Evidence, Window, conform
from inquest.llm.brief import Brief
from lab.simulator import simulate


@cache
def incident(scenario="paymentFailure"):
    return simulate(scenario, seed=1)


def rows(table, times, **columns):
    """Evidence with a row for each time. A column is a list, or one value for all."""
    columns = {name: value if isinstance(value, list) else [value] * len(times) for name, value in columns.items()}
    time = pa.array([round(time * 1e6) for time in times], TIME)
    return Evidence(**{table: conform(table, pa.table({"time": time, **columns}))})


def with_rows(recording, *more):
    return Recording(recording.manifest, replace(sum(more, recording.evidence), coverage=(), gaps=()))


def brief(recording=None, **changes):
    usual, truth = incident()
    recording, cut = recording or usual, truth.onset + 60
    past = Past(recording, cut)
    return replace(
        Brief(
            spec=recording.manifest.spec,
            source=past,
            evidence=past.read(Window(truth.onset - 120, cut)) + past.state(),
            baseline=Window(truth.onset - 120, truth.onset),
            incident=Window(truth.onset, cut),
            edges=frozenset({("checkout", "payment")}),
            observations=("payment: errors rose",),
            leads=(),
            signals=lambda subject: [],
            unmeasurable=lambda prediction: "",
        ),
        **changes,
    )
