"""What is chosen to follow a confirmed incident."""

from dataclasses import replace

import pyarrow.compute as pc

from inquest.agent.watch import watch
from inquest.evidence.recording import Recording
from inquest.resource.base import moment
from tests.agent.sketch import NOTICED, START, Trouble, inquire, record


def test_metrics_are_watched_though_spans_proved_the_cause_before_a_fresh_sample_came():
    whole = record({"stock": Trouble(fails=0.5)})
    metrics = whole.evidence.metrics
    late = metrics.filter(pc.less(metrics["time"], moment(START + NOTICED)))
    run = inquire(Recording(whole.manifest, replace(whole.evidence, metrics=late)))
    verdict = run.finish()
    watched = watch(run.state, verdict)
    measures = [watched.symptom, *(cause.measure for cause in watched.causes)]
    assert [each and (each.service, each.metric) for each in measures] == [
        ("web", "error_ratio"),
        ("stock", "error_ratio"),
    ]
