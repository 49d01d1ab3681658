import json

from bench import public
from inquest.evidence.recording import Manifest, Recording
from tests.kube import broken
from tests.kube.world import World, ago


def labelled(folder, culprit):
    w = World()
    broken.selector(w)
    w.log("web", broken.REFUSED)
    manifest = Manifest(format=1, namespace="shop", start=ago(900), end=ago(0))
    Recording(manifest, w.state() + w.telemetry()).save(folder / "one")
    label = {"case": "one", "culprit": culprit, "fault": "service_selector_mismatch"}
    (folder / "labels.jsonl").write_text(json.dumps(label))
    return public.cases(folder)


def test_scrambled_names_leave_no_trace_and_score_the_same(tmp_path):
    (case,) = labelled(tmp_path, "cart")
    _, recording = public.renamed(case, case.open())
    assert "cart" not in str([*recording.evidence.objects.to_pylist(), *recording.evidence.logs.to_pylist()])
    assert public.score([case])["both"] == public.score([case], rename=True)["both"] == 1


def test_the_check_fails_below_a_floor_and_skips_without_sets(tmp_path):
    assert public.main(["--check", str(tmp_path / "absent")]) == 0
    labelled(tmp_path / "opsbench-boutique", "cart")
    assert public.main(["--check", str(tmp_path)]) == 0
    labelled(tmp_path / "opsbench-boutique-2", "web")
    assert public.main(["--check", str(tmp_path)]) == 1
