import shlex
import time
from collections import Counter

import httpx
import pytest

from inquest.evidence.tables import Window
from inquest.sources import otlp
from lab.servers import Jaeger2
from lab.servers.process import wait_for
from tests.sources import standins
from tests.sources.support import column, covered, deployment, everything, gaps, pod, rows, service, span


class Store:
    def __init__(self, server, url, section, connect):
        self.server, self.url, self.section, self._connect = server, url, section, connect

    def connect(self, *kubeconfig, settings=(), **own):
        return self._connect(*kubeconfig, **{self.section: {"url": self.url, **own}}, **dict(settings))

    def write(self, spans):
        self.server.write(standins.otlp(spans) if isinstance(self.server, Jaeger2) else spans)
        if hasattr(self.server, "zipkin_url"):  # Real Jaeger stores in the background, and counts what it has.
            for trace in {each["traceId"] for each in spans[-60:]}:
                wait_for(lambda trace=trace: self._has(trace, spans), "Jaeger to store the spans")

    def _has(self, trace, spans):
        _, body = standins.forward(standins.Request(f"/api/traces/{trace}", {}, {}), self.url)
        return body.count(b'"operationName"') >= sum(each["traceId"] == trace for each in spans)


@pytest.fixture
def real(jaeger, connect):
    return Store(jaeger, jaeger.url, "jaeger", connect)


@pytest.fixture(params=["Jaeger", "Jaeger 2.12", "Jaeger 2.18 stand-in", "Jaeger 2.19 stand-in", "Tempo stand-in"])
def store(request, serve, connect):
    if request.param == "Jaeger":
        return request.getfixturevalue("real")
    if request.param == "Jaeger 2.12":
        server = request.getfixturevalue("jaeger2")
        return Store(server, server.url, "jaeger", connect)
    tempo = "Tempo" in request.param
    server = standins.Tempo() if tempo else standins.Jaeger2(current="2.19" in request.param)
    return Store(server, serve(server).url, "tempo" if tempo else "jaeger", connect)


def call(namespace, at, callee="cart", there=None, **options):
    root = span("web", namespace, at)
    client = span("web", namespace, at + 0.001, root, kind="CLIENT")
    return [root, client, span(callee, there or namespace, at + 0.002, client, **options)]


def read(source, end, *focus):
    return source.read(Window(end - 200, end), ["spans"], focus or None)


def test_whole_traces_arrive_once_with_their_peers(store, name, end):
    root, client, server = call(name, end - 50, tags={"error": "true", "k8s.pod.name": "cart-0"})
    store.write([root, client, server])
    evidence = read(store.connect().source(name), end, "web", "cart")
    found = {row["span_id"]: row for row in rows(evidence.spans)}
    assert len(evidence.spans) == 3
    assert (found[client["id"]]["peer"], found[root["id"]]["parent_id"]) == ("cart", None)
    row = found[server["id"]]
    assert row.pop("time").timestamp() == pytest.approx(end - 49.998, abs=1e-5)
    assert row == {
        "duration": 0.02, "trace_id": root["traceId"], "span_id": server["id"], "parent_id": client["id"],
        "service": "cart", "pod": "cart-0", "operation": "get", "kind": "server", "peer": None, "error": True,
        "namespace": name, "route": None, "code": None, "exception": None, "message": None, "db_system": None,
        "statement": None, "destination": None, "version": None, "found_by": None,
    }  # fmt: skip
    assert (covered(evidence), evidence.gaps) == ({"web": False, "cart": False}, ())


def test_a_capped_search_is_a_sample_spread_over_the_window(store, name, end):
    store.write([span("busy", name, end - 199.5 + index) for index in range(200)])
    evidence = read(store.connect(traces=4).source(name), end, "busy")
    quarters = [(end - row["time"].timestamp()) // 50 for row in rows(evidence.spans)]
    assert sorted(quarters) == [0] * 4 + [1] * 4 + [2] * 4 + [3] * 4
    assert covered(evidence) == {"busy": True}


def test_the_share_of_empty_slices_goes_to_the_others(real, name, end):
    real.write([span("young", name, end - 39.9 + index / 2) for index in range(80)])
    evidence = read(real.connect(traces=4).source(name), end, "young")
    assert len(evidence.spans) >= 12
    assert {(end - row["time"].timestamp()) // 13 for row in rows(evidence.spans)} >= {0, 1, 2}


def test_another_namespace_is_named_but_quoted_only_if_linked(store, name, end):
    data = f"{name}-data"
    store.write(call(name, end - 50, "db", data, operation="select salary"))
    unlinked = read(store.connect().source(name), end, "web", "db", f"db.{data}")
    assert column(unlinked.spans, "peer", kind="client") == {f"db.{data}"}
    assert "salary" not in everything(unlinked)
    assert covered(unlinked) == {"web": False}
    backends = store.connect(settings={"links": {name: [data]}})
    assert column(read(backends.source(name), end, "web").spans, "service") == {"web", f"db.{data}"}
    assert "web" not in everything(read(backends.source(data), end, "db"))


def test_a_loud_namesake_neither_hides_a_service_nor_makes_it_look_silent(request, store, name, end):
    theirs = [span("twin", f"{name}-other", end - 20 + index / 10) for index in range(30)]
    store.write([span("twin", name, end - 30)])
    store.write(theirs)  # Jaeger 2 gives what it took last, in any order within one batch.
    source = store.connect(traces=4).source(name)
    for _ in range(2):
        evidence = read(source, end, "twin")
        if "2.18" in request.node.name:  # That stand-in has neither attributes in /api/v3 nor /api/traces.
            assert all(each.sampled for each in evidence.coverage)
        else:
            assert (len(evidence.spans), covered(evidence)) == (1, {"twin": False})


def test_a_service_where_traces_begin_is_sampled_though_its_callees_were(real, name, end):
    """The callees' traces lack every request that never reached them."""
    front, callees = f"front-{name}", [f"{each}-{name}" for each in ("cart", "stock")]
    spans = []
    for second in range(200):
        root = span(front, name, end - 199.5 + second)
        refused = span(front, name, end - 199.25 + second, tags={"error": "true"})
        spans += [root, *(span(each, name, end - 199.4 + second, root) for each in callees), refused]
    real.write(spans)
    evidence = read(real.connect(traces=4).source(name), end, *callees, front)
    assert column(evidence.spans, "error", service=front, found_by=None) == {False, True}


def test_a_larger_budget_buys_slices_of_ten_seconds_and_no_finer(connect, serve, name, end):
    store = standins.Jaeger2(current=True)
    store.write([span("busy", name, end - 199.9 + index / 5) for index in range(1000)])
    evidence = read(connect(jaeger={"url": serve(store).url, "traces": 48}).source(name), end, "busy")
    blocks = Counter((end - row["time"].timestamp()) // 10 for row in rows(evidence.spans, found_by=None))
    assert blocks == dict.fromkeys(range(20), 4 * 48 // 20)


def test_a_store_of_two_clusters_gives_only_ours(real, name, end):
    ours = call(name, end - 50, tags={"k8s.cluster.name": "ours"})
    real.write([*ours, span("cart", name, end - 40, tags={"k8s.cluster.name": "theirs", "error": "true"})])
    evidence = read(real.connect(settings={"cluster": {"name": "ours"}}).source(name), end, "cart")
    assert (len(evidence.spans), column(evidence.spans, "error")) == (3, {False})
    unsure = read(real.connect().source(name), end, "cart")
    assert (len(unsure.spans), unsure.coverage, "cluster.name" in gaps(unsure)) == (0, (), True)


def test_spans_without_a_namespace_need_a_known_pod_or_the_administrators_word(real, cluster, namespace, end):
    known, bare = f"known-{namespace}", f"bare-{namespace}"
    cluster.apply(pod(f"{known}-0", known), deployment(bare), namespace=namespace)
    real.write([span(known, None, end - 50, tags={"k8s.pod.name": f"{known}-0"}), span(bare, None, end - 50)])
    evidence = read(real.connect(cluster.kubeconfig).source(namespace), end)
    assert covered(evidence) == {known: False}
    assert "jaeger.namespace" in gaps(evidence)
    for word in (namespace, "*"):
        backends = real.connect(cluster.kubeconfig, namespace=word)
        assert column(read(backends.source(namespace), end, bare).spans, "service") == {bare}
        assert not len(read(backends.source("default"), end, bare, known).spans)


def test_names_and_peers_are_those_of_kubernetes(real, cluster, namespace, end):
    env = [{"name": "OTEL_SERVICE_NAME", "value": f"storefront-{namespace}"}]
    _, cart, _ = cluster.apply(deployment("web", env=env), service("cart"), deployment("cart"), namespace=namespace)
    peers = {
        "cart:8080": "cart",
        f"cart.{namespace}.svc.cluster.local.": "cart",
        cart["spec"]["clusterIP"]: "cart",
        "CartService": "cart",
        "db-0.db.data.svc.cluster.local": "db.data",
        "https://user:hunter2@api.example.com:443/pay?key=1": "api.example.com",
        "[2001:db8::1]:53": "2001:db8::1",
    }
    common = {"name": env[0]["value"], "namespace": namespace, "at": end - 50, "kind": "CLIENT"}
    spans = {address: span(**common, tags={"server.address": address}) for address in peers}
    real.write(list(spans.values()))
    evidence = read(real.connect(cluster.kubeconfig).source(namespace), end, "web")
    found = {row["span_id"]: row["peer"] for row in rows(evidence.spans, service="web")}
    assert {address: found[each["id"]] for address, each in spans.items()} == peers


def test_spans_that_may_still_be_on_their_way_are_not_covered(real, name):
    real.write(call(name, time.time() - 30))
    evidence = read(real.connect().source(name), time.time(), "web")
    assert evidence.coverage[0].window.end <= time.time() - 6


def test_a_trace_of_twenty_thousand_spans_is_cut_and_the_cut_is_stated(connect, serve, name, end):
    store, root = standins.Jaeger2(current=True), span("batch", name, end - 50)
    store.write([root, *(span("batch", name, end - 49 + index / 1000, root) for index in range(20_000))])
    evidence = connect(jaeger={"url": serve(store).url}).source(name).read(Window(end - 51, end - 45), ["spans"])
    assert (len(evidence.spans), covered(evidence)) == (2000, {"batch": True})
    assert "first 2000 spans" in gaps(evidence)


def test_services_that_the_first_traces_pass_through_are_not_searched_again(connect, serve, name, end):
    store, chain = standins.Jaeger2(current=True), [f"s{index}" for index in range(15)]
    for second in range(0, 200, 5):
        parent = None
        for each in chain:
            store.write([parent := span(each, name, end - 199 + second, parent)])
    server = serve(store)
    evidence = read(connect(jaeger={"url": server.url, "traces": 24}).source(name), end, *chain)
    assert (len(evidence.spans), covered(evidence)) == (24 * 15, dict.fromkeys(chain, True))
    plain = [each for each in server.requests if not {"query.attributes", "query.durationMin"} & each.query.keys()]
    assert sum(each.path == "/api/v3/traces" for each in plain) == 4  # The slices of the first service.


def test_a_citation_fetches_the_same_spans_whatever_the_name(real, name, end):
    odd = f'ca"rt&{name}'
    real.write([span(odd, name, end - 50, operation="get /login?token=hunter2")])
    source = real.connect(public_url=real.url).source(name)
    assert column(read(source, end, odd).spans, "operation") == {"get /login?token=[redacted]"}
    command, url = source.cite("spans", odd, "", Window(end - 200, end))
    assert "get /login" in httpx.get(shlex.split(command)[1], trust_env=False).text
    assert url.startswith(f"{real.url}/search?service=ca%22rt%26")


def test_what_a_sample_misses_is_searched_for_and_kept_apart(request, store, name, end):
    api = f"api-{name}"
    usual = [span(api, name, end - 199.5 + index) for index in range(200)]
    rare = [span(api, name, end - 190 + index, operation="post") for index in range(3)]
    failed = span(api, name, end - 180, tags={"error": "true", "http.status_code": "500"})
    missing = span(api, name, end - 179, tags={"error": "true", "http.status_code": "404"})
    slow = span(api, name, end - 170) | {"duration": 3_000_000}
    store.write([*rare, failed, missing, slow])
    store.write(usual)  # Taken last, so that they are the sample in Jaeger 2 too.
    evidence = read(store.connect(traces=4).source(name), end, api)
    found = {row["span_id"]: row["found_by"] for row in rows(evidence.spans) if row["found_by"]}
    expected = {each["id"]: "route" for each in rare} | {slow["id"]: "slow"}
    # That stand-in has neither attributes in /api/v3 nor /api/traces.
    assert found == expected | ({} if "2.18" in request.node.name else {failed["id"]: "failed"})
    assert (len(evidence.spans) - len(found), evidence.gaps) == (16, ())


def test_a_trace_of_the_sample_is_not_marked_when_a_search_finds_it_too(real, name, end):
    real.write([span("down", name, end - 199.5 + index, tags={"error": "true"}) for index in range(200)])
    evidence = read(real.connect(traces=4).source(name), end, "down")
    assert [row["found_by"] for row in rows(evidence.spans)].count(None) == 16
    assert len(column(evidence.spans, "span_id")) == len(evidence.spans) == 16 + 12 - 4


def test_probes_and_streams_are_left_out_and_orphans_are_kept(store, name, end):
    probe = span("web", name, end - 50, tags={"http.method": "GET", "http.route": "/healthz"})
    stream = span("web", name, end - 190, tags={"rpc.method": "EventStream", "error": "true"}) | {"duration": 10**8}
    orphan = span("web", name, end - 40, span("web", name, end - 41), kind="CLIENT", tags={"db.system": "redis"})
    store.write([probe, span("web", name, end - 50, probe, kind="CLIENT"), stream, orphan])
    evidence = read(store.connect().source(name), end, "web")
    assert (column(evidence.spans, "span_id"), covered(evidence)) == ({orphan["id"]}, {"web": False})


def test_istios_proxies_are_placed_by_their_own_tags(store, name, end):
    tags = {"istio.namespace": name, "node_id": f"sidecar~10.1.0.7~cart-0.{name}~{name}.svc.cluster.local"}
    tags |= {"istio.canonical_revision": "v2", "http.status_code": "200", "grpc.status_code": "14"}
    theirs = span(f"cart.{name}-other", None, end - 40, tags={"istio.namespace": f"{name}-other"})
    store.write([span(f"cart.{name}", None, end - 50, tags=tags), theirs])
    backends = store.connect()
    for backends.traces.namesakes.exist in (False, True):
        (row,) = rows(read(backends.source(name), end, "cart").spans)
        found = tuple(row[each] for each in ("service", "pod", "version", "code", "error"))
        assert found == ("cart", "cart-0", "v2", "UNAVAILABLE", True)


def test_a_cited_search_finds_the_traces_that_were_read(store, name, end):
    cart = f"cart-{name}"
    store.write([*call(name, end - 300, cart), *call(name, end - 90, cart), *call(name, end - 50, cart)])
    source, window = store.connect().source(name), Window(end - 200, end)
    seen = column(read(source, end, cart).spans, "trace_id")
    assert len(seen) == 2
    for table in ("spans", "calls"):
        query = source.cite(table, cart, "", window).query
        if store.section == "tempo":
            params = {"q": query, "start": int(window.start), "end": int(window.end), "limit": 20}
            traces = httpx.get(f"{store.url}/api/search", params=params, trust_env=False).json()["traces"]
            assert {each["traceID"].rjust(32, "0") for each in traces} == seen
        else:
            body = httpx.get(shlex.split(query)[1], trust_env=False).content
            assert {each.trace for each in otlp.parse(body)} == seen


def test_tempo_is_told_when_a_trace_happened(connect, serve, name, end):
    store = standins.Tempo()
    store.write(call(name, end - 50))
    server = serve(store)
    assert len(read(connect(tempo={"url": server.url}).source(name), end, "web").spans) == 3
    fetches = [each.query for each in server.requests if each.path.startswith("/api/traces/")]
    assert {end - 7200 < int(each["start"]) < end - 50 < int(each["end"]) < end + 7200 for each in fetches} == {True}


@pytest.mark.usefixtures("jaeger2")
def test_jaeger_under_a_base_path_is_read_or_the_gap_says_how(connect, name, end):
    with Jaeger2(base_path="/jaeger/ui") as server:
        store = Store(server, server.url, "jaeger", connect)
        store.write(call(name, end - 50))
        assert len(read(store.connect().source(name), end, "web").spans) == 3
        blind = read(connect(jaeger={"url": server.url.removesuffix("/jaeger/ui")}).source(name), end, "web")
    assert (blind.coverage, "jaeger.url" in gaps(blind), "base path" in gaps(blind)) == ((), True, True)


def test_a_search_that_jaeger_answers_with_only_errors_is_a_gap(connect, serve, name, end):
    failure = {"data": None, "errors": [{"msg": "the storage is down"}]}
    server = serve(lambda request: {"services": ["web"]} if request.path.endswith("services") else failure)
    backends = connect(jaeger={"url": server.url})
    backends.traces.namesakes.exist = True
    evidence = read(backends.source(name), end, "web")
    assert (evidence.coverage, gaps(evidence)) == ((), "Jaeger's search failed: the storage is down")


@pytest.mark.parametrize("store", ["jaeger", "tempo"])
def test_a_search_that_the_store_says_is_partial_is_a_gap(connect, serve, name, end, store):
    answer = {"services": ["web"], "tagValues": [{"value": "web"}], "metrics": {"completedJobs": 1, "totalJobs": 3}}
    answer |= {"data": [{"processes": {}, "spans": []}], "errors": [{"msg": "one shard is down"}]}
    backends = connect(**{store: {"url": serve(lambda _: answer).url}})
    backends.traces.namesakes.exist = True
    evidence = read(backends.source(name), end, "web")
    assert {"jaeger": "one shard is down", "tempo": "did not finish"}[store] in gaps(evidence)
    assert all(each.sampled for each in evidence.coverage)
