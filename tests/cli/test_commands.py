"""The commands as a user runs them. `format-1` is a simulated incident in which inventory selects no pods."""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from inquest.agent.inquiry import Inquiry
from inquest.cli import COMMANDS, inquest
from inquest.cli.printing import show
from inquest.evidence.recording import Recording
from inquest.resource.investigation import Investigation

QUIET = Path(__file__).parents[1] / "recording/format-1"
STORED = Path(__file__).parents[1] / "report/investigation.yaml"
BIN = Path(sys.executable).parent


@pytest.fixture(autouse=True)
def _alone(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("INQUEST_", "KUBERNETES_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def run(*arguments, **options):
    return CliRunner().invoke(inquest, list(map(str, arguments)), catch_exceptions=False, **options)


def phases(result):
    return [(each["metadata"]["name"], each["status"]["phase"]) for each in map(json.loads, result.stdout.splitlines())]


@pytest.fixture
def blind():
    Path("blind").mkdir()
    manifest = {"format": 1, "namespace": "shop", "start": "2026-01-01T00:00:00Z", "end": "2026-01-01T00:10:00Z"}
    Path("blind/recording.json").write_text(json.dumps(manifest))
    return "blind"


def test_a_format_1_recording_replays_with_its_own_cut():
    result = run("replay", "-o", "json", QUIET)
    status = json.loads(result.stdout)["status"]
    assert [(cause["name"], cause["fault"]) for cause in status["causes"]] == [("inventory", "SelectorMatchesNoPods")]
    assert status["work"]["cut"] == json.loads((QUIET / "recording.json").read_text())["cut"]
    assert (result.exit_code, result.stderr) == (0, "")


def test_a_stored_cut_wins_over_the_one_that_would_be_placed():
    manifest = Path(shutil.copytree(QUIET, "moved")) / "recording.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"cut": "2026-05-26T01:21:01Z"}))
    assert json.loads(run("replay", "-o", "json", "moved").stdout)["status"]["work"]["cut"] == "2026-05-26T01:21:01Z"


def test_exit_codes_tell_the_ends_of_a_single_run_apart(blind):
    assert [run("replay", folder).exit_code for folder in (QUIET, blind, "gone")] == [0, 3, 1]
    assert run("replay").exit_code == 2


def test_a_batch_fails_only_if_a_run_does_and_the_rest_still_run(blind):
    assert run("replay", blind, QUIET).exit_code == 0
    result = run("replay", "-o", "json", "gone", f"{QUIET}/", blind)
    assert phases(result) == [("gone", "Failed"), ("format-1", "Confirmed"), ("blind", "Inconclusive")]
    assert (result.exit_code, result.stderr) == (1, "error: gone: no such folder\n")


def test_a_crash_is_one_redacted_line_and_does_not_stop_the_batch(blind, monkeypatch):
    def crash(_inquiry):
        raise KeyError("password=hunter2")

    monkeypatch.setattr(Inquiry, "finish", crash)
    result = run("replay", "-o", "json", blind, blind)
    assert phases(result) == [("blind", "Failed")] * 2
    assert result.stderr.count("\n") == result.stderr.count("internal error, KeyError") == 2
    assert "hunter2" not in result.output


def test_text_puts_the_verdict_first_and_yaml_holds_the_same_as_json(monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    lines = run("replay", QUIET).stdout.splitlines()
    assert lines[0] == "Confirmed  shop/format-1"
    assert lines[1] == "inventory (SelectorMatchesNoPods)"
    assert [line[:12].strip() for line in lines[2:6]] == ["Harm", "Why", "Trigger", "First step"]
    assert "inventory selects no pods" in lines[3]
    assert yaml.safe_load(run("replay", "-oyaml", QUIET).stdout) == json.loads(run("replay", "-ojson", QUIET).stdout)


def test_the_commands_in_the_proof_run():
    shown = [line.strip() for line in run("replay", QUIET).stdout.splitlines() if "inquest query" in line]
    assert shown
    for command in shown:
        result = run(*shlex.split(command)[1:], "-o", "json")
        assert result.exit_code == 0
        assert json.loads(result.stdout.splitlines()[0])


@pytest.mark.parametrize("output", ["text", "wide", "json", "yaml"])
def test_control_characters_never_reach_the_terminal(capsys, output):
    hostile = "a\x1b]0;title\x07\x9b2J\rConfirmed\u202eb"
    stored = yaml.safe_load(STORED.read_text())
    check = dict.fromkeys(("claim", "observed", "query", "url", "window", "threshold"), hostile) | {"passed": True}
    blamed = {"name": hostile, "account": hostile, "nextSteps": [hostile], "checks": [check]}
    stored["metadata"]["name"] = hostile
    stored["status"] |= {"summary": f"{hostile}.", "gaps": [hostile]}
    stored["status"]["causes"][0] |= blamed | {"chain": hostile, "evidence": [hostile]}
    stored["status"]["suspects"][0] |= blamed
    show(Investigation.model_validate(stored), output)
    printed = capsys.readouterr().out
    assert "title" in printed
    assert printed.replace("\n", "").isprintable()


def test_a_mistyped_setting_is_one_line():
    result = run("replay", QUIET, env={"INQUEST_LOKI_URL": "http://me:hunter2@loki"})
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr == "error: INQUEST_LOKI_URL: no such setting; did you mean INQUEST_LOKI__URL?\n"


@pytest.mark.parametrize(("typed", "said"), [("2027-01-01T02:00:00", "no time zone"), ("noon", "neither a time")])
def test_an_ambiguous_time_is_refused(typed, said):
    result = run("investigate", "--started-at", typed)
    assert result.exit_code == 2
    assert said in result.stderr


def test_the_demo_needs_no_network_whatever_the_settings(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the demo opened a connection"))
    result = run("demo", env={"INQUEST_MODEL__NAME": "openai:any", "INQUEST_MODEL__ALWAYS": "true"})
    assert result.exit_code == 0
    assert result.stdout.startswith("Confirmed")


def test_the_folder_to_record_in_is_checked_before_the_run(monkeypatch):
    monkeypatch.setattr(Inquiry, "finish", lambda _: pytest.fail("the run began"))
    result = run("investigate", "--record", shutil.copytree(QUIET, "taken"))
    assert result.exit_code == 1
    assert "taken: already holds" in result.stderr


@pytest.fixture
def quiet_cluster(monkeypatch):
    from inquest.sources.live import Backends

    monkeypatch.setattr("inquest.cli.connecting.prepared", lambda settings, *_: settings)
    monkeypatch.setattr("inquest.cli.connecting.unknown_service", lambda *_: "")
    monkeypatch.setattr(Backends, "source", lambda *_: Recording.open(QUIET))
    return "investigate", "-n", "shop", "--service", "frontend", "--started-at", "2026-05-26T06:50:07+05:30"


def test_a_finished_run_is_kept_when_its_folder_has_been_taken_meanwhile(quiet_cluster, monkeypatch, tmp_path):
    def finish(inquiry, finish=Inquiry.finish):
        Path("out/recording.json").write_text("theirs")
        return finish(inquiry)

    monkeypatch.setattr(Inquiry, "finish", finish)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    result = run(*quiet_cluster, "--record", "out")
    assert (result.exit_code, result.stdout.split()[0]) == (1, "Confirmed")
    assert Path("out/recording.json").read_text() == "theirs"
    [spare] = tmp_path.glob("inquest-recording-*")
    assert str(spare) in result.stderr
    assert run("replay", spare).exit_code == 0


def test_ctrl_c_keeps_what_was_read(quiet_cluster, monkeypatch):
    def interrupted(inquiry):
        inquiry.brief()
        raise KeyboardInterrupt

    monkeypatch.setattr(Inquiry, "finish", interrupted)
    assert run(*quiet_cluster, "--record", "out").exit_code == 130
    kept = Recording.open(Path("out"))
    assert kept.manifest.cut
    assert len(kept.evidence.spans)


def test_kubectls_options_are_followed_before_or_after_the_command(cluster, namespace):
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    usual = config["contexts"][0]["context"]
    config["contexts"].append({"name": "other", "context": usual | {"namespace": namespace}})
    Path("kubeconfig").write_text(yaml.safe_dump(config))
    for options, expected in ((["--context", "other"], namespace), (["--context=other", "-n", "default"], "default")):
        result = run(*options, "investigate", "--kubeconfig", "kubeconfig", "-ojson", env={"INQUEST_PROOF__WAIT": "0"})
        assert json.loads(result.stdout)["metadata"]["namespace"] == expected
        assert "s  " in result.stderr
    result = run("investigate", "--kubeconfig", "kubeconfig", "--context", "gone")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "gone" in result.stderr


def test_doctor_names_the_setting_that_mends_a_gap(cluster, namespace, prometheus):
    env = {"KUBECONFIG": str(cluster.kubeconfig), "INQUEST_PROMETHEUS__URL": f"{prometheus.url}/wrong-prefix"}
    result = run("doctor", "-n", namespace, env=env)
    assert result.exit_code == 1
    assert "FAIL  Prometheus" in result.stdout
    assert "prometheus.url" in result.stdout
    checks = [json.loads(line) for line in run("doctor", "-n", namespace, "-ojson", env=env).stdout.splitlines()]
    assert {check["ok"] for check in checks} == {True, False}


def test_a_report_on_an_investigation_in_the_cluster(cluster, namespace):
    cluster.install_crds()
    stored = yaml.safe_load(STORED.read_text()) | {"metadata": {"name": "done"}}
    waiting = {key: stored[key] for key in ("apiVersion", "kind")} | {"metadata": {"name": "waiting"}}
    cluster.apply(stored, waiting, namespace=namespace)
    options = "--kubeconfig", cluster.kubeconfig, "-n", namespace, "-o", "markdown"
    for target in ("done", "inv/done"):
        assert "inventory selects no pods" in run("report", target, *options).stdout
    assert "Key metrics" in run("report", "done", "--recording", moved(namespace), *options).stdout
    assert "has not finished" in run("report", "waiting", *options).stderr
    assert f"a file or an Investigation in {namespace}" in run("report", "gone", *options).stderr


def moved(namespace):
    manifest = Path(shutil.copytree(QUIET, "moved")) / "recording.json"
    manifest.write_text(manifest.read_text().replace('"shop"', f'"{namespace}"'))
    return manifest.parent


def test_help_loads_no_heavy_library():
    script = f"""
import sys
from inquest.cli import inquest
for words in [[], *zip({list(COMMANDS)})]:
    inquest([*words, "--help"], standalone_mode=False)
sys.exit(", ".join({{"pyarrow", "pydantic", "langgraph", "kubernetes", "duckdb", "numpy"}} & set(sys.modules)) or 0)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_it_works_as_a_kubectl_plugin_with_completion():
    from lab.servers import tool

    def kubectl(*words):
        env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        return subprocess.run([tool("kubectl"), *words], env=env, capture_output=True, text=True, check=True).stdout

    assert kubectl("inquest", "--help").startswith("Usage: kubectl inquest")
    assert [line.split("\t")[0] for line in kubectl("__complete", "inquest", "rep").splitlines()] == [
        "replay",
        "report",
        ":4",
    ]


def test_completion_in_a_real_bash():
    script = """
        source <(inquest completion bash)
        COMP_WORDS=(inquest replay -o j); COMP_CWORD=3; _inquest_completion inquest; echo "${COMPREPLY[@]}"
    """
    env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    assert subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True).stdout == "json\n"


def test_a_batch_on_several_cores_keeps_its_order_and_its_results():
    folders = [QUIET, "gone", QUIET, "lost", QUIET]
    done = subprocess.run([sys.executable, "-m", "inquest", "replay", "-ojson", *folders], capture_output=True)
    alone = [json.loads(run("replay", "-ojson", folder).stdout) for folder in folders]
    assert (done.returncode, list(map(json.loads, done.stdout.splitlines()))) == (1, alone)


@pytest.mark.parametrize(("how", "code"), [("interrupt", 130), ("close the pipe", 141)])
def test_a_long_batch_stops_without_a_word(how, code):
    command = [sys.executable, "-m", "inquest", "replay", "-o", "json", *[QUIET] * 500]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    ) as child:
        assert child.stdout.readline()
        child.send_signal(signal.SIGINT) if how == "interrupt" else child.stdout.close()
        errors = child.communicate()[1] if how == "interrupt" else child.stderr.read()
        assert (child.wait(), errors) == (code, b"")


def test_an_interrupt_that_lands_in_a_finalizer_still_stops_the_command():
    script = (
        "import inquest.cli, inquest.cli.running\n"
        "class Garbage:\n"
        "    def __del__(self): raise KeyboardInterrupt\n"
        "replay = inquest.cli.running.replay\n"
        "inquest.cli.running.replay = lambda *given, **named: (Garbage() and None) or replay(*given, **named)\n"
        "inquest.cli.inquest()"
    )
    done = subprocess.run([sys.executable, "-c", script, "replay", QUIET], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, b"", b"")
