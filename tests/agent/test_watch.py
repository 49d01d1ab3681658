"""What is chosen to follow a confirmed incident."""

from dataclasses import replace

import pyarrow.compute as pc

from inquest.agent.watch import watch
from inquest.evidence.recording import Recording
from inquest.resource.base import moment
from inquest.resource.diagnosis import Diagnosis, Work
from tests.agent.sketch import NOTICED, ONSET, START, Trouble, inquire, record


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


def test_a_few_ordinary_errors_do_not_bring_a_large_cause_back():
    run = inquire(record({"stock": Trouble(fails=0.9)}))
    verdict = run.finish()
    watched = watch(run.state, verdict)
    assert watched.symptom.threshold < 0.04 < watched.causes[0].measure.threshold < 0.3


def test_a_cause_that_was_proven_without_a_place_is_watched_along_its_chain():
    run = inquire(record({"stock": Trouble(fails=0.5)}))
    verdict = run.finish()
    verdict.causes[0].path = ["unmeasured", "orders", "web"]
    trials = [
        replace(each, outcome=replace(each.outcome, proof=replace(each.outcome.proof, site=None)))
        for each in run.state["trials"]
        if each.outcome.proof
    ]
    (cause,) = watch(run.state | {"trials": trials}, verdict).causes
    assert (cause.measure.service, cause.measure.metric) == ("orders", "error_ratio")


def test_the_run_after_a_cause_has_gone_confirms_only_the_fault_that_goes_on():
    recording = record({"stock": Trouble(fails=0.5, end=345), "search": Trouble(fails=0.4, start=340)}, noticed=400)
    again = Diagnosis(work=Work(onset=moment(START + ONSET), cut=moment(START + 400)))
    assert [cause.name for cause in inquire(recording, resume=again).finish().causes] == ["search"]
