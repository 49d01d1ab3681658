"""The six rules of proof."""

from dataclasses import replace
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from inquest import thresholds
from inquest.evidence.recording import Recording
from inquest.evidence.source import Past
from inquest.evidence.tables import TELEMETRY, Gap, Window
from inquest.faults import Fault
from inquest.resource.diagnosis import Diagnosis, Work
from inquest.resource.hypothesis import Hypothesis, Prediction
from inquest.verify.outcome import Rule
from tests.agent.sketch import END, NOTICED, ONSET, SERVICES, START, Trouble, causes, diagnose, inquire, record

FAILING = {"stock": Trouble(fails=1.0)}


def blame(name, signal, detail="", subject=None, fault=Fault.ERRORS):
    prediction = Prediction(signal=signal, subject=subject or name, detail=detail)
    return Hypothesis(name=name, fault=fault, predictions=[prediction], proposed_by="test")


@pytest.fixture(scope="module")
def failing():
    return record(FAILING)


def test_the_investigator_sees_nothing_past_the_cut(failing):
    inquiry = inquire(failing)
    brief = inquiry.brief()
    cut = inquiry.diagnosis.work.cut
    assert START + ONSET < cut.timestamp() < START + END
    for evidence in (brief.evidence, brief.source.read(Window(0, START + 10 * END))):
        assert all(pc.max(evidence.table(name)["time"]).as_py() <= cut for name in TELEMETRY)


def test_a_source_that_returns_too_much_is_cut_off_all_the_same(failing):
    class Careless:
        namespace = "sketch"

        def read(self, *_):
            return failing.evidence

    spans = Past(Careless(), START + 100).read(Window(0, START + END)).spans
    assert pc.max(spans["time"]).as_py().timestamp() <= START + 100


def test_every_check_lies_past_the_cut_and_can_be_repeated(failing):
    diagnosis = inquire(failing).finish()
    [cause] = diagnosis.causes
    assert cause.checks
    for check in cause.checks:
        assert check.window.startswith(diagnosis.work.cut.strftime("%Y-%m-%dT%H:%M:%SZ/"))
        assert check.passed and check.threshold and check.observed and check.query
    assert any("stock" in check.query for check in cause.checks)
    assert cause.share == 100
    assert diagnosis.harm.startswith("100% of web's requests fail, since ")


def test_the_cut_does_not_depend_on_who_is_at_fault():
    cuts = {diagnose({name: Trouble(fails=1.0)}).work.cut for name in ("stock", "billing", "search")}
    assert len(cuts) == 1


def test_failed_calls_place_the_cut_though_the_service_hides_them_and_was_briefly_slow_before():
    began = END - 56
    troubles = {
        "web": Trouble(hides=True, start=0),
        "billing": Trouble(slow=0.2, start=END - 100, end=END - 90),
        "search": Trouble(unreachable="connection refused by {}", start=began),
    }
    diagnosis = diagnose(troubles, ["spans"], noticed=END)
    assert abs(diagnosis.work.onset.timestamp() - (START + began)) <= thresholds.BLOCK
    assert causes(diagnosis) == {("search", "Unreachable")}


def test_slower_metrics_beside_the_symptom_do_not_delay_the_cut_of_a_young_fault():
    recording = record({"stock": Trouble(fails=1.0, start=END - 30)}, noticed=END)
    prompt = inquire(recording).finish().work.cut
    metrics = recording.evidence.metrics
    rarely = metrics["time"].cast(pa.int64()).to_numpy() // 10**6 % 30 == 0
    of_symptom = pc.equal(metrics["service"], "web").to_numpy()
    recording.evidence = replace(recording.evidence, metrics=metrics.filter(rarely | of_symptom))
    assert inquire(recording).finish().work.cut == prompt


def test_a_stored_cut_is_kept(failing):
    stored = failing.manifest.spec.started_at
    assert inquire(failing, resume=Diagnosis(work=Work(cut=stored))).finish().work.cut == stored


def test_a_blip_is_not_reproduced():
    diagnosis = diagnose({"stock": Trouble(fails=1.0, start=NOTICED - 25, end=NOTICED - 5)})
    assert (diagnosis.phase, diagnosis.reason) == ("Inconclusive", "NotReproduced")
    assert diagnosis.suspects[0].name == "stock"
    assert not diagnosis.suspects[0].checks[0].passed


def test_failures_with_no_known_onset_that_have_ended_are_not_called_steady():
    diagnosis = diagnose({"stock": Trouble(fails=0.6, start=0, end=NOTICED - 20)})
    assert (diagnosis.reason, diagnosis.causes) == ("NotReproduced", [])
    assert "of web's requests failed, but that ended" in diagnosis.summary


def test_a_fault_that_outlasts_the_cut_and_then_ends_is_marked_recovered(failing):
    [cause] = diagnose({"stock": Trouble(fails=1.0, end=NOTICED + 50)}).causes
    assert (cause.name, cause.recovered) == ("stock", True)
    assert not inquire(failing).finish().causes[0].recovered


def test_an_old_incident_that_outlasted_the_held_back_window_is_marked_recovered():
    recording = record(FAILING)
    later = record({}).evidence.metrics
    later = later.set_column(0, "time", pc.add(later["time"], pa.scalar(timedelta(hours=3))))
    manifest = recording.manifest.model_copy(update={"end": recording.manifest.end + timedelta(hours=3)})
    evidence = replace(recording.evidence, metrics=pa.concat_tables([recording.evidence.metrics, later]))
    [cause] = inquire(Recording(manifest, evidence)).finish().causes
    assert (cause.name, cause.recovered) == ("stock", True)


def test_services_that_all_slow_down_together_are_not_blamed_one_by_one():
    assert not diagnose({name: Trouble(slow=0.2 + len(name) / 50) for name in SERVICES}).causes


def test_a_healthy_system_has_no_anomaly():
    diagnosis = diagnose({})
    assert (diagnosis.phase, diagnosis.reason, diagnosis.harm) == ("Inconclusive", "NoAnomaly", "")


def test_trouble_that_begins_after_the_cut_is_not_called_no_anomaly():
    recording = record({"stock": Trouble(fails=1.0, start=NOTICED + 10)})
    diagnosis = inquire(recording, resume=Diagnosis(work=Work(cut=recording.manifest.spec.started_at))).finish()
    assert (diagnosis.reason, diagnosis.suspects[0].name) == ("NotProven", "stock")


def test_the_chances_of_all_tests_together_stay_within_the_budget():
    bars = [thresholds.proof(number) for number in range(1, 2 * thresholds.MAX_TESTS)]
    assert sum(1 / bar for bar in bars) <= thresholds.FALSE_CONFIRMATION
    assert min(bars) > thresholds.DETECTION


def test_a_prediction_that_matches_no_series_is_refused_for_free(failing):
    inquiry = inquire(failing)
    outcome = inquiry.test(blame("stock", "metric", "error_rate"))
    assert outcome.rule is Rule.MEASURABLE and "error_ratio" in outcome.why
    assert inquiry.diagnosis.work.tests == 0


def test_a_time_of_which_nothing_was_seen_is_missing_data():
    diagnosis = diagnose({}, noticed=-7200)
    assert diagnosis.reason == "MissingData"
    assert "No source has request data" in diagnosis.gaps[0]


def test_guessing_spends_the_budget(failing):
    inquiry = inquire(failing)
    for guess in range(thresholds.MAX_TESTS):
        assert inquiry.verify(blame("search", "errors").model_copy(update={"caller": f"guess-{guess}"})) is False
    assert inquiry.test(blame("stock", "errors")).rule is Rule.BUDGET
    assert inquire(failing).verify(blame("stock", "errors")) is True


def test_a_service_that_always_logged_errors_is_cleared():
    noisy = record(FAILING | {"search": Trouble(logs="ERROR cache is stale", start=0)})
    diagnosis = inquire(noisy).finish()
    assert causes(diagnosis) == {("stock", "Errors")}
    assert "before the onset too" in next(s.account for s in diagnosis.suspects if s.name == "search")
    assert inquire(noisy).verify(blame("search", "log", "cache is stale")) is False


def test_a_service_that_merely_turns_loud_is_not_confirmed():
    assert not diagnose({"search": Trouble(logs="ERROR cache is stale")}).causes


def test_a_victim_fails_though_its_prediction_comes_true(failing):
    inquiry = inquire(failing)
    outcome = inquiry.test(blame("orders", "metric", "error_ratio"))
    assert outcome.rule is Rule.SHARE and outcome.checks[0].passed
    assert inquiry.verify(blame("search", "errors", subject="stock")) is False


def test_the_fault_is_named_by_the_evidence_not_by_the_proposer(failing):
    inquiry = inquire(failing)
    assert inquiry.test(blame("stock", "errors", fault=Fault.MEMORY_LEAK)).proof.fault == "Errors"


def test_a_fault_that_cannot_reach_the_symptom_is_not_its_cause():
    diagnosis = diagnose({"search": Trouble(fails=1.0)}, service="orders")
    assert not diagnosis.causes
    assert "orders is not known to depend on it" in next(s.account for s in diagnosis.suspects if s.name == "search")


def test_silence_alone_does_not_prove_that_callers_still_try():
    for troubles in ({"orders": Trouble(fails=1.0)}, {"stock": Trouble(unreachable="it broke")}):
        assert "stock" not in {cause.name for cause in diagnose(troubles, ["metrics", "calls"]).causes}


def test_a_failed_query_is_missing_data_and_not_health():
    diagnosis = diagnose({}, ["spans"], gaps=[Gap("metrics", "Prometheus answered 503.")])
    assert (diagnosis.reason, diagnosis.gaps[0]) == ("MissingData", "Prometheus answered 503.")


def test_spans_that_stop_for_everyone_blame_nobody():
    recording = record({})
    spans = recording.evidence.during(Window(0, START + ONSET)).spans
    recording.evidence = replace(recording.evidence, spans=spans)
    diagnosis = inquire(recording).finish()
    assert (diagnosis.reason, diagnosis.causes) == ("MissingData", [])
    assert "Spans of every service stop" in diagnosis.gaps[0]
