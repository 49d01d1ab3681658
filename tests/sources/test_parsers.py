"""Each parser gives back what was written, and any damage to an answer becomes a gap, never an exception."""

import copy
import json
import math
import re
from datetime import UTC, datetime

import numpy as np
import promql_parser
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from inquest.errors import SourceError
from inquest.evidence.tables import SCHEMAS, Window
from inquest.sources import otlp, promql
from inquest.sources.http import HttpClient
from inquest.sources.kubeclient import KubeClient
from inquest.sources.podlogs import parse_lines
from inquest.sources.promapi import Grid, parse_matrix
from inquest.sources.scope import quote
from tests.sources import standins
from tests.sources.support import deployment, kubeconfig, pod, service, span

quick = settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


@quick
@given(st.dictionaries(st.integers(-2, 12), st.floats()))
def test_samples_land_on_the_grid_and_only_finite_ones(samples):
    spelled = {"nan": "NaN", "inf": "+Inf", "-inf": "-Inf"}
    values = [[1500 + 15 * index, spelled.get(repr(value), repr(value))] for index, value in samples.items()]
    (series,) = parse_matrix([{"metric": {}, "values": values}], Grid(1500, 15, 10))
    found = {index: value for index, value in enumerate(series.values) if not np.isnan(value)}
    assert found == {index: value for index, value in samples.items() if 0 <= index < 10 and math.isfinite(value)}


@quick
@given(st.lists(st.tuples(st.text(min_size=1), st.integers(1, 2**51), st.booleans()), min_size=1, max_size=4))
def test_every_dialect_of_otlp_gives_the_same_spans(written):
    spans = [
        span("a", "shop", 0, operation=n, tags={"error": "1"} if bad else {}) | {"timestamp": at}
        for n, at, bad in written
    ]
    current = json.dumps({"result": {"resourceSpans": standins.otlp(spans)}})
    tempo = json.dumps({"batches": standins.otlp(spans, proto=True)})
    streamed = "\n".join(json.dumps({"result": {"resourceSpans": standins.otlp([each], proto=True)}}) for each in spans)
    parsed = otlp.parse(current.encode())
    assert [(each.operation, each.start, each.error) for each in parsed] == written
    assert parsed == otlp.parse(tempo.encode())
    assert parsed == otlp.parse(streamed.replace('"scopeSpans"', '"instrumentationLibrarySpans"').encode())


@pytest.mark.parametrize(
    ("code", "events", "failed"),
    [("503", [], True), ("200", ["exception"], False), (None, ["exception"], True), (None, ["retry"], False)],
)
def test_a_call_without_a_status_is_judged_by_its_answer(code, events, failed):
    tags = {"http.url": "http://cart/"} | ({"http.status_code": code} if code else {})
    resources = standins.otlp([span("web", "shop", 1, kind="CLIENT", tags=tags)])
    resources[0]["scopeSpans"][0]["spans"][0]["events"] = [{"name": name} for name in events]
    assert [each.error for each in otlp.parse(json.dumps({"batches": resources}).encode())] == [failed]


@quick
@given(
    st.lists(st.tuples(st.integers(0, 2**31), st.text(st.characters(codec="utf-8", exclude_characters="\n")))),
    st.integers(0, 400),
)
def test_pod_logs_cut_anywhere_give_their_whole_lines(lines, limit):
    body = "".join(f"{datetime.fromtimestamp(at, UTC).isoformat()} {text}\n" for at, text in lines).encode()[:limit]
    times, texts = parse_lines(body)
    assert [(at // 10**9, text) for at, text in zip(times.to_pylist(), texts, strict=True)] == lines[
        : body.count(b"\n")
    ]


SELECTORS = st.text(st.characters(codec="utf-8", min_codepoint=9)).map(lambda text: f"up{{a!={quote(text)}}}")
QUERIES = st.recursive(
    SELECTORS | SELECTORS.map("rate({}[5m] offset 1h)".format),
    lambda inner: (
        st.builds(
            str.format,
            st.sampled_from(["({}) / on (a) group_left (b) {}", "{} unless {}", "{} > bool -{}"]),
            inner,
            inner,
        )
        | st.builds(
            str.format,
            st.sampled_from(["topk by (a) (3, {})", "max_over_time(({})[5m:])", "sum without () ({})"]),
            inner,
        )
    ),
    max_leaves=4,
)


@quick
@given(QUERIES)
def test_confining_adds_the_matcher_to_every_selector_and_changes_nothing_else(query):
    def selectors(text):
        found = []
        promql_parser.walk(promql_parser.parse(text), lambda node: found.append(getattr(node, "vector_selector", node)))
        return [[(m.name, m.value) for m in node.matchers.matchers] for node in found if hasattr(node, "matchers")]

    confined = promql.confine(query, lambda _: ['namespace="shop"']).query
    assert selectors(confined) == [[*matchers, ("namespace", "shop")] for matchers in selectors(query)]
    assert str(promql_parser.parse(promql.confine(query, lambda _: []).query)) == str(promql_parser.parse(query))


@quick
@given(st.text("up{}[]()=~!\"'`\\@#:, 1m-+\n"))
def test_any_text_is_confined_or_refused(text):
    try:
        confined = promql.confine(text, lambda _: ['namespace="shop"']).query
    except SourceError:
        return
    assert promql.namespaces(confined) <= {"shop"}


END = 1_700_000_100
TRACE = standins.otlp([root := span("cart", "shop", END - 9), span("cart", "shop", END - 8, root, kind="CLIENT")])
SAMPLES = [{"metric": {"service_name": "cart"}, "values": [[END - 15, "1"], [END, "2"]], "value": [END, "2e9"]}]
CRASHED = {"name": "app", "lastState": {"terminated": {"exitCode": 1, "startedAt": "2023-11-14T22:00:00Z"}}}
ANSWERS = {
    "prometheus": {
        "/values": {"status": "success", "data": ["calls_total"]},
        "/labels": {"status": "success", "data": ["namespace", "service_name"]},
        "": {"status": "success", "data": {"result": SAMPLES}, "warnings": []},
    },
    "jaeger": {"/services": {"services": ["cart"]}, "": {"result": {"resourceSpans": TRACE}}},
    "tempo": {
        "/values": {"tagValues": [{"value": "cart"}]},
        "/search": {"traces": [{"traceID": "a"}]},
        "": {"batches": TRACE},
    },
    "loki": {
        "/labels": {"status": "success", "data": ["namespace", "pod"]},
        "/values": {"status": "success", "data": ["cart-0"]},
        "": {"data": {"result": [{"stream": {"pod": "cart-0"}, "values": [[f"{END}000000000", "paid"]]}]}},
    },
    "kubernetes": {
        **{
            f"shop/{item['kind'].lower()}s": {"items": [item | {"metadata": item["metadata"] | {"namespace": "shop"}}]}
            for item in (
                pod("cart-0", "cart", status={"containerStatuses": [CRASHED]}),
                service("cart"),
                deployment("cart"),
            )
        },
        "": {"items": [], "metadata": {"name": "shop"}},
    },
}
JUNK = st.sampled_from([None, -1, 1e300, 10**30, "", "x", "\ud800", "=", [], [[]], {}, {"a": None}, True])


def places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        yield from places(value) if isinstance(value, dict | list) else ()


def for_each_query(answer, batch):
    """Prometheus answers each query of a batch, under the label that the batch gives it."""
    marks = [dict([found]) for found in re.findall(r'"(inquest_query)", "(\d+)"', batch)]
    try:
        result = [each | {"metric": each["metric"] | mark} for mark in marks for each in answer["data"]["result"]]
    except (TypeError, LookupError):  # The damage is in the way.
        return answer
    return answer | {"data": {"result": result}} if marks else answer


@pytest.mark.parametrize("store", ANSWERS)
def test_a_damaged_answer_never_raises(connect, monkeypatch, serve, tmp_path, store):
    server = serve(None)

    def read(answers):
        def get(_, path, params=None, **__):
            answer = next(answer for end, answer in answers.items() if path.endswith(end))
            return json.dumps(for_each_query(answer, (params or {}).get("query", ""))).encode()

        monkeypatch.setattr(HttpClient, "get", get)
        monkeypatch.setattr(KubeClient, "get", get)
        server.answer = lambda request: get(None, request.path, request.query)
        cluster = store == "kubernetes"
        backends = (
            connect(kubeconfig(tmp_path, {"server": server.url}))
            if cluster
            else connect(**{store: {"url": server.url}})
        )
        source = backends.source("shop", END)
        evidence = source.state() + source.read(Window(END - 30, END))
        backends.close()
        assert all(evidence.table(name).schema == schema for name, schema in SCHEMAS.items())
        return evidence

    @quick
    @given(st.data())
    def damage(data):
        answers = copy.deepcopy(ANSWERS[store])
        holder, key = list(places(answers))[data.draw(st.integers(0, len(list(places(answers))) - 1))]
        holder[key] = data.draw(JUNK)
        read(answers)

    assert any(len(read(ANSWERS[store]).table(name)) for name in SCHEMAS)
    damage()
