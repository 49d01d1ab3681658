"""The status is the only state of a run, and a replay knows what the live run knew."""

import json
from pathlib import Path

import inquest
from inquest.agent.inquiry import Inquiry
from inquest.cli.running import replay
from inquest.evidence.recording import Recorder
from inquest.evidence.tables import Evidence, Gap
from inquest.resource.base import moment
from inquest.resource.diagnosis import Diagnosis
from inquest.resource.spec import Spec
from inquest.settings import Settings
from lab.simulator.clock import Unfolding
from tests.agent.sketch import ONSET, START, Trouble, causes, record, snapshot
from tests.kube.world import World, condition


class Cluster:
    """A live source with nothing but Kubernetes' state, which is `world(seconds since the start)`."""

    live, namespace = True, "shop"

    def __init__(self, world):
        self.world, self.clock = world, START

    def now(self):
        return self.clock

    def read(self, *_, **__):
        return Evidence()

    history = read

    def state(self, not_before=None):
        if not_before is not None and not_before > self.clock:
            return Evidence()
        found = self.world(self.clock - START)
        return found if isinstance(found, Evidence) else Evidence(objects=snapshot(found, self.clock - START))


def run(source, spec, *, rebuilt=False, through=None):
    inquiry = Inquiry(spec, through or source, Settings())
    while resume_at := (diagnosis := inquiry.advance()).work.resume_at:
        source.clock = resume_at.timestamp()
        if rebuilt:
            inquiry = Inquiry(
                spec, source, Settings(), resume=Diagnosis.model_validate(json.loads(json.dumps(diagnosis.wire())))
            )
    return diagnosis


def no_pods(_=None):
    world = World()
    world["Service", "cart"]["spec"]["selector"] = {"app": "other"}
    world["EndpointSlice", "cart"]["endpoints"] = []
    return world


ASKED = Spec(service="cart", started_at=moment(START))


def test_a_run_on_state_that_is_rebuilt_at_every_poll_ends_as_one_that_is_kept():
    kept, rebuilt = (run(Cluster(no_pods), ASKED, rebuilt=each) for each in (False, True))
    assert causes(kept) == {("cart", "SelectorMatchesNoPods")}
    assert (causes(rebuilt), rebuilt.work) == (causes(kept), kept.work)
    assert kept.work.tests == 1


def test_so_does_a_run_on_telemetry():
    recording = record({"stock": Trouble(fails=1.0)}, noticed=ONSET + 22)
    kept, rebuilt = (
        run(Unfolding(recording, START + ONSET + 22), recording.manifest.spec, rebuilt=each) for each in (False, True)
    )
    assert causes(kept) == {("stock", "Errors")} and kept.work.waited
    assert rebuilt == kept


def test_the_replay_of_a_live_run_gives_its_verdict():
    recording = record({"stock": Trouble(fails=1.0), "search": Trouble(slow=0.3)}, noticed=ONSET + 22)
    source = Unfolding(recording, START + ONSET + 22)
    recorder = Recorder(source)
    live = run(source, recording.manifest.spec, through=recorder)
    kept = recorder.recording(recording.manifest.spec, live.work.cut)
    again = Inquiry(kept.manifest.spec, kept, Settings(), resume=Diagnosis(work={"cut": kept.manifest.cut})).finish()
    assert causes(again) == causes(live) == {("stock", "Errors"), ("search", "Latency")}


def test_a_passing_fault_does_not_hide_a_lasting_one():
    def world(seconds):
        found = no_pods()
        if seconds < 5:
            found["Node", "n2"]["status"]["conditions"] = [condition("Ready", "Unknown", 3, reason="NodeStatusUnknown")]
        return found

    assert causes(run(Cluster(world), ASKED)) == {("cart", "SelectorMatchesNoPods")}


def test_a_second_read_that_fails_is_a_gap_and_proves_nothing():
    refused = Evidence(gaps=(Gap("objects", "Kubernetes answered 429."),))
    diagnosis = run(Cluster(lambda seconds: refused if seconds else no_pods()), ASKED)
    assert (diagnosis.reason, diagnosis.gaps[0]) == ("MissingData", "Kubernetes answered 429.")


def test_a_recording_of_the_first_release_still_gives_its_diagnosis():
    folder = Path(inquest.__file__).parent / "example"
    assert causes(replay(folder, Settings()).status) == {("inventory", "SelectorMatchesNoPods")}
