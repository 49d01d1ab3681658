"""`investigation.yaml` is a stored Investigation of the incident in `format-1`. Both must stay readable."""

import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from inquest.cli import inquest
from inquest.cli.reporting import subject
from inquest.report import callgraph, render, text
from inquest.report.exhibits import Exhibits, Template
from inquest.resource.investigation import Investigation
from inquest.settings import Settings

STORED = Path(__file__).parent / "investigation.yaml"
QUIET = Path(__file__).parents[1] / "recording/format-1"
HOSTILE = (
    '</title></style>"><img id=planted src=x><script>document.title=1</script> ![a](http://evil.example/a) '
    "`` ` | *b* _c_ $d$ @here\n# heading\x1b[2J " + "w" * 90
)
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def run(*arguments, **options):
    return CliRunner().invoke(inquest, ["report", *map(str, arguments)], catch_exceptions=False, **options)


@pytest.fixture(scope="module")
def quiet():
    return subject(str(QUIET), Settings(), None, None, None)


@pytest.fixture(scope="module")
def hostile(quiet):
    """The same report, with the hostile text wherever telemetry, a user or a model has a say."""
    investigation, exhibits = quiet
    check = dict.fromkeys(("claim", "observed", "threshold", "window", "query"), HOSTILE) | {"passed": True}
    checks = [check | {"url": "javascript:alert(1)"}, check | {"url": f"https://jaeger.example/?q={HOSTILE}"}]
    blamed = {
        "name": HOSTILE,
        "account": f"{HOSTILE}.",
        "nextSteps": [f"Run {HOSTILE}: kubectl {HOSTILE}"],
        "checks": checks,
    }
    stored = investigation.wire()
    stored["metadata"]["name"], stored["spec"]["symptom"] = HOSTILE, f"{HOSTILE} password=hunter2"
    status = stored["status"]
    status |= {"answer": HOSTILE, "summary": HOSTILE, "gaps": [HOSTILE], "harm": HOSTILE}
    status["recovery"] = {"outcome": "Recovered", "message": HOSTILE}
    status["causes"][0] |= {"trigger": HOSTILE, "seenBefore": HOSTILE}
    status["timeline"][0]["what"] = HOSTILE
    status["work"]["model"] = {"name": HOSTILE, "queries": [HOSTILE], "stopped": HOSTILE}
    status["causes"][0] |= blamed | {"chain": HOSTILE, "evidence": [HOSTILE], "path": [HOSTILE, "cart"]}
    status["suspects"][0] |= blamed
    charts = [replace(exhibits.charts[0], title=HOSTILE)]
    templates = [Template(HOSTILE, HOSTILE, "appeared", 0, 1)]
    return Investigation.model_validate(stored), replace(exhibits, charts=charts, templates=templates)


def test_the_exhibits_show_the_silence_the_complaint_and_the_chronic_errors(quiet):
    _, exhibits = quiet
    [requests] = [chart for chart in exhibits.charts if chart.key[:3] == ("metric", "inventory", "requests")]
    before, fresh = requests.value[requests.time < exhibits.onset], requests.value[requests.time > exhibits.cut]
    assert requests.band.low < before.min() <= before.max() < requests.band.high
    assert len(fresh) > 3
    assert fresh.max() < requests.band.low
    changes = {(each.service, each.change): each.text for each in exhibits.templates}
    assert "Connection refused" in changes["cart", "appeared"]
    assert "ERROR" in changes["currency", "as before"]
    assert {("frontend", "cart"), ("cart", "inventory")} <= exhibits.calls


def test_the_page_has_every_part_and_needs_nothing_else(quiet):
    page = render.html(*quiet)
    assert set(re.findall(r'<section id="(\w+)"', page)) >= {"calls", "series", "timeline", "logs", "suspects"}
    assert page.count('class="call hot"') == 2 * 2
    assert "inventory was edited" in page
    assert not re.search(r"<script|<link|<img|\bsrc=|url\((?!#)|@import", page)


def test_both_formats_lead_with_the_brief_and_draw_the_share(quiet):
    page, share = render.html(*quiet), quiet[0].status.causes[0].share
    assert re.findall("<dt>(.*?)</dt>", page)[:4] == ["Harm", "Why", "Trigger", "First step"]
    assert page.count(f'<i style="width: {share}%">') == 2
    markdown = render.markdown(*quiet)
    assert re.findall(r"\*\*(.*?):\*\*", markdown)[:4] == ["Harm", "Why", "Trigger", "First step"]
    assert f"{share}% of the harm starts with inventory" in markdown


@pytest.mark.parametrize(
    "save",
    [
        lambda stored: STORED.read_bytes(),
        lambda stored: STORED.read_text().replace("\n", "\r\n").encode("utf-8-sig"),
        lambda stored: json.dumps(stored, indent="\t").encode("utf-16"),
        lambda stored: yaml.safe_dump({"kind": "List", "items": [stored]}).encode(),
    ],
)
def test_a_stored_investigation_is_reported_as_it_stands(save):
    page = run("-", "-o", "markdown", input=save(yaml.safe_load(STORED.read_text()))).stdout
    assert page == run(STORED, "-o", "markdown").stdout
    assert "inventory selects no pods" in page
    assert "--recording" in page
    assert "Key metrics" not in page


def test_its_recording_adds_the_series_and_the_files_ending_picks_the_format(tmp_path):
    for name, opening in (("a.md", "# Confirmed"), ("a.html", "<!doctype html>")):
        assert run(STORED, "--recording", QUIET, "--file", tmp_path / name).exit_code == 0
        page = (tmp_path / name).read_text()
        assert page.startswith(opening)
        assert "Key metrics" in page


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds 0 documents"),
        ("kind: Pod", "holds no Investigation"),
        ("a: [", "line 1: not one YAML or JSON document"),
        ("items: [{}, {}]", "holds 2 documents"),
        ("{kind: Investigation, metadata: {}}", "has not finished"),
        ("{kind: Investigation, metadata: {}, status: {phase: Odd}}", "status.phase"),
    ],
)
def test_what_cannot_be_reported_is_one_line(content, message):
    result = run("-", input=content)
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert message in result.stderr


def test_the_recording_of_another_incident_is_refused():
    result = run("-", "--recording", QUIET, input=STORED.read_text().replace("2026-05-26", "2026-05-27"))
    assert "recording of another incident" in result.stderr


def test_a_run_that_saw_nothing_or_failed_is_reported_too(tmp_path):
    manifest = {"format": 1, "namespace": "shop", "start": "2026-01-01T00:00:00Z", "end": "2026-01-01T00:10:00Z"}
    (tmp_path / "recording.json").write_text(json.dumps(manifest))
    assert "Inconclusive (MissingData)" in run(tmp_path).stdout
    failed = "{kind: Investigation, metadata: {}, status: {phase: Failed, summary: It ran out of time.}}"
    assert "<h1>It ran out of time.</h1>" in run("-", input=failed).stdout


def test_telemetry_stays_text_in_markdown(hostile):
    page = render.markdown(*hostile)
    tokens = MARKDOWN.parse(page)
    inline = [child for token in tokens for child in token.children or ()]
    assert not {token.type for token in [*tokens, *inline]} & {"html_block", "html_inline", "image", "em_open"}
    assert [token.attrs["href"][:23] for token in inline if token.type == "link_open"] == [
        "https://jaeger.example/"
    ] * 2
    assert sum(token.tag == "h1" for token in tokens) == 2
    assert all("evil.example" not in token.content for token in inline if token.type == "text")
    assert "<" not in next(token.content for token in tokens if token.type == "fence")
    assert "hunter2" not in page


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"\\`*_[]()<>|~&#$!-+=.:@1a ", "```", "&amp;", "://"]), max_size=8).map("".join))
def test_any_text_reads_back_from_markdown(typed):
    tokens = MARKDOWN.parse(f"- {text.markdown(typed)}")
    inline = [child for token in tokens for child in token.children or ()]
    assert {token.type for token in inline} <= {"text", "code_inline"}
    assert "".join(token.content for token in inline).split() == typed.split()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sets(st.tuples(*[st.sampled_from(["a", "bb", "c" * 40, "d", "e", "ff"])] * 2), min_size=1), st.booleans())
def test_no_two_services_overlap_in_any_graph_and_every_call_is_drawn(calls, downward):
    drawing = callgraph.draw({name: "" for call in sorted(calls) for name in call}, calls, (), downward=downward)
    assert len(drawing.curves) == sum(caller != callee for caller, callee in calls)
    for one, other in combinations(drawing.nodes, 2):
        assert abs(one.x - other.x) >= (one.width + other.width) / 2 or abs(one.y - other.y) >= callgraph.HEIGHT
    assert all(node.width / 2 <= node.x <= drawing.width - node.width / 2 for node in drawing.nodes)


def test_a_large_graph_keeps_the_way_to_the_symptom(quiet):
    crowd = frozenset(("frontend", f"backend-{number}") for number in range(200))
    page = render.html(quiet[0], Exhibits(calls=quiet[1].calls | crowd))
    assert "<text>inventory</text>" in page
    assert "186 more services" in page


# The page runs no script, so one in a frame around it takes the measurements.
MEASURE = """
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  all("details").forEach(each => each.open = true);
  const colour = name => frame.contentWindow.getComputedStyle(page.body)[name].match(/\\d+/g).map(Number)[1];
  return {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    ink: colour("color"), paper: colour("backgroundColor"),
    graphs: all(".graph").filter(each => each.getBoundingClientRect().width).length,
    label: Math.min(...all(".graph text").map(each => each.getBoundingClientRect().height).filter(Boolean)),
    series: Math.min(...all(".series").map(each => each.getBoundingClientRect().width)),
    planted: all("script, img, #planted, a:not([href^=https])").length,
    quoted: page.body.innerText.includes("<img id=planted src=x>"),
  };
}));
"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_in_a_real_browser_in_light_and_dark_and_on_a_phone(quiet, hostile, tmp_path):
    pages = {"quiet": render.html(*quiet), "hostile": render.html(*hostile)}
    views = [(name, width, scheme) for name in pages for width, scheme in ((1200, "light"), (360, "dark"))]
    frames = (
        f'<iframe style="width:{width}px;color-scheme:{scheme}" srcdoc="{html.escape(pages[name])}"></iframe>'
        for name, width, scheme in views
    )
    (harness := tmp_path / "harness.html").write_text(
        f"<meta charset=utf-8><script>{MEASURE}</script>{''.join(frames)}"
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += f" disable-sync dump-dom{' no-sandbox' if os.geteuid() == 0 else ''}"
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}/profile", harness]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    for (name, _, scheme), seen in zip(views, json.loads(re.search("<body>(.*)</body>", dom)[1]), strict=True):
        assert (seen["overflow"], seen["planted"], seen["graphs"]) == (0, 0, 1)
        assert (seen["paper"] - seen["ink"]) * (1 if scheme == "light" else -1) > 200
        assert seen["label"] >= 10
        assert seen["series"] > 200
        assert seen["quoted"] == (name == "hostile")
