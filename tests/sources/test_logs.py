import json
import os
import ssl
import subprocess
from urllib.parse import parse_qs, urlsplit

import pytest

from inquest.evidence.tables import Window, iso
from lab.servers.tools import tool
from tests.recording.stacktraces import TRACES
from tests.sources import standins
from tests.sources.support import bodies, column, covered, deployment, everything, gaps, pod, rows


@pytest.fixture(params=["Loki", "Loki stand-in"])
def store(request, serve):
    if request.param == "Loki":
        return request.getfixturevalue("loki")
    server = standins.Loki()
    server.url = serve(server).url
    return server


def read(source, end, *focus):
    return source.read(Window(end - 200, end), ["logs"], focus or None)


def labels(namespace, service, **more):
    return {"namespace": namespace, "pod": f"{service}-7d9f8b6c5d-x2x4z", **more}


@pytest.mark.parametrize(
    "own",
    [
        {"namespace": "$", "pod": "cart-7d9f8b6c5d-x2x4z", "container": "app", "job": "$/cart"},
        {"k8s_namespace_name": "$", "k8s_pod_name": "cart-7d9f8b6c5d-x2x4z", "service_name": "basket"},
        {"k8s_namespace_name": "$", "service_name": "cart"},
    ],
    ids=["Promtail and Alloy", "OTLP", "OTLP without a pod"],
)
def test_each_agents_labels(store, connect, name, end, own):
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    lines = [(end - 200, "before"), (end - 50, f'{{"msg":"paid","traceId":"{trace}"}}'), (end, "last\n")]
    store.write([({key: value.replace("$", each) for key, value in own.items()}, lines) for each in (name, f"{name}2")])
    evidence = read(connect(loki={"url": store.url}).source(name), end)
    found = [(row["service"], row["time"].timestamp(), row["line"], row["trace_id"]) for row in rows(evidence.logs)]
    assert found == [("cart", *lines[1], trace), ("cart", end, "last", None)]
    assert (covered(evidence), evidence.gaps) == ({"cart": False}, ())


def test_only_the_loud_service_is_sampled_and_over_the_whole_window(store, connect, name, end):
    loud = [(end - 199.99 + index / 30, f"line {index}") for index in range(6000)]
    busy = [(end - 199.99 + index / 10, f"line {index}") for index in range(2000)]
    store.write([(labels(name, "cart"), loud), (labels(name, "cart-db"), busy)])
    evidence = read(connect(loki={"url": store.url}).source(name), end, "cart", "cart-db", "unshipped")
    assert covered(evidence) == {"cart": True, "cart-db": False}
    assert len(rows(evidence.logs, service="cart-db")) == 2000
    quarters = [(end - row["time"].timestamp()) // 50 for row in rows(evidence.logs, service="cart")]
    assert all(800 < quarters.count(quarter) < 900 for quarter in range(4))


def test_a_store_of_two_clusters_gives_only_ours(store, connect, name, end):
    store.write([(labels(name, "cart", cluster=each), [(end - 50, each)]) for each in ("ours", "theirs")])
    ours = read(connect(loki={"url": store.url}, cluster={"name": "ours"}).source(name), end, "cart")
    assert column(ours.logs, "line") == {"ours"}
    for cluster in ({}, {"name": "mistyped"}):
        blind = read(connect(loki={"url": store.url}, cluster=cluster).source(name), end, "cart")
        assert (len(blind.logs), blind.coverage, "cluster.name" in gaps(blind)) == (0, (), True)


def test_only_a_linked_namespace_is_quoted(store, connect, name, end):
    data = f"{name}-data"
    store.write([(labels(name, "cart"), [(end - 50, "ours")]), (labels(data, "db"), [(end - 50, "salary")])])
    focus = "cart", "db", f"db.{data}", '.*"} or {namespace=~".+'
    assert "salary" not in everything(read(connect(loki={"url": store.url}).source(name), end, *focus))
    linked = read(connect(loki={"url": store.url}, links={"*": [data]}).source(name), end, *focus)
    assert column(linked.logs, "service", line="salary") == {f"db.{data}"}


def test_a_citation_finds_the_line_whatever_its_text(store, connect, name, end):
    text = 'said "no" to {a\\b} `c`'
    store.write([(labels(name, "cart"), [(end - 50, f"{text} password=hunter2"), (end - 40, "other")])])
    grafana = {"public_url": "https://grafana.example"}
    source = connect(loki={"url": store.url, "datasource": "logs"}, grafana=grafana).source(name)
    assert f"{text} password=[redacted]" in column(read(source, end).logs, "line")
    query, url = source.cite("logs", "cart", text, Window(end - 200, end))
    params = {"query": query, "start": int(end - 200) * 10**9, "end": int(end) * 10**9, "limit": 10}
    _, body = standins.forward(standins.Request("/loki/api/v1/query_range", params, {}), store.url)
    assert [len(each["values"]) for each in json.loads(body)["data"]["result"]] == [1]
    assert json.loads(parse_qs(urlsplit(url).query)["panes"][0])["a"]["queries"][0]["expr"] == query


@pytest.fixture
def kubelet(cluster, serve, namespace):
    """A node named like the namespace."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cluster.certificate, cluster.key)
    server = serve(standins.Kubelet(), tls=tls)
    status = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
    }
    cluster.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": namespace}, "status": status})
    yield server.answer.logs
    cluster.request("DELETE", f"/api/v1/nodes/{namespace}")


def start(cluster, namespace, name, state, last=None):
    status = {"name": "app", "image": "app:1", "imageID": "", "ready": not last, "restartCount": int(bool(last))}
    status |= {"state": state, "lastState": last or {}}
    body = pod(f"{name}-0", f"{name}-pod", namespace, status={"containerStatuses": [status]})
    cluster.apply(body, deployment(name), namespace=namespace)


def pasted(cluster, command):
    env = {"PATH": f"{tool('kubectl').parent}:{os.environ['PATH']}", "KUBECONFIG": str(cluster.kubeconfig)}
    env["KUBECACHEDIR"] = str(cluster.folder / "cache")
    return subprocess.run(
        ["sh", "-c", command], env=env, capture_output=True, text=True, check=True
    ).stdout.splitlines()


def crashed(at):
    return {"terminated": {"exitCode": 1, "startedAt": iso(at - 100), "finishedAt": iso(at)}}


def test_without_loki_the_current_and_the_previous_container_are_read(cluster, connect, kubelet, namespace, end):
    start(cluster, namespace, "cart", {"running": {"startedAt": iso(end - 40)}}, crashed(end - 50))
    kubelet["cart-0", True] = [(end - 51, "panic")]
    kubelet["cart-0", False] = [(end - 30, "listening"), (end + 1, "after the window")]
    source = connect(cluster.kubeconfig).source(namespace)
    evidence = read(source, end)
    assert [(row["pod"], row["line"]) for row in rows(evidence.logs)] == [("cart-0", "panic"), ("cart-0", "listening")]
    (coverage,) = evidence.coverage
    assert (coverage.window, coverage.services, coverage.sampled) == ((end - 150, end), ("cart",), False)
    command = source.cite("logs", "cart", "", Window(end - 200, end)).query
    assert pasted(cluster, command) == ["listening", "after the window", "panic"]


def test_pod_logs_stand_in_when_loki_is_down(cluster, connect, serve, kubelet, namespace, end):
    start(cluster, namespace, "cart", {"running": {"startedAt": iso(end - 900)}})
    kubelet["cart-0", False] = [(end - 30, "listening")]
    evidence = read(connect(cluster.kubeconfig, loki={"url": serve(lambda _: (500, "no")).url}).source(namespace), end)
    assert (column(evidence.logs, "line"), gaps(evidence)) == ({"listening"}, "Loki answered 500: no.")


def test_a_warning_of_loki_is_a_gap(connect, serve, name, end):
    store = standins.Loki()
    store.write([(labels(name, "cart"), [(end - 50, "paid")])])
    server = serve(lambda request: store(request) | {"warnings": ["a shard timed out"]})
    evidence = read(connect(loki={"url": server.url}).source(name), end)
    assert gaps(evidence) == "Loki warned that its answer may be partial: a shard timed out"
    assert covered(evidence) == {"cart": True}


def test_forbidden_pod_logs_are_a_gap_with_loki_and_without(cluster, connect, serve, kubelet, namespace, end):
    start(cluster, namespace, "cart", {"running": {"startedAt": iso(end - 40)}}, crashed(end - 50))
    store = standins.Loki()
    store.write([(labels(namespace, "cart"), [(end - 30, "paid")])])
    rule = {"apiGroups": ["*"], "resources": ["pods", "deployments"], "verbs": ["list"]}
    reader = cluster.kubeconfig_for("reader", namespace, rules=[rule])
    for settings in ({}, {"loki": {"url": serve(store).url}}):
        assert "may not get pods/log" in gaps(read(connect(reader, **settings).source(namespace), end))


def test_a_log_that_the_kubelet_has_lost_is_not_silence(cluster, connect, kubelet, namespace, end, monkeypatch):
    start(cluster, namespace, "cart", {"running": {"startedAt": iso(end - 900)}})
    monkeypatch.setattr(standins.Kubelet, "__call__", lambda *_: "unable to retrieve container logs for containerd://a")
    assert not read(connect(cluster.kubeconfig).source(namespace), end).coverage


def test_pods_that_can_no_longer_be_listed_are_a_gap(cluster, connect, kubelet, namespace, end):
    start(cluster, namespace, "cart", {"running": {"startedAt": iso(end - 900)}})
    kubelet["cart-0", False] = [(end - 30, "listening")]
    backends = connect(cluster.kubeconfig)
    source = backends.source(namespace)
    source.state()
    backends.kubernetes.api.close()
    evidence = read(source, end)
    assert (covered(evidence), "Kubernetes was not read" in gaps(evidence)) == ({"cart": True}, True)


def test_a_crash_loops_last_lines_arrive_however_old(cluster, connect, kubelet, namespace, end):
    start(cluster, namespace, "cart", {"waiting": {"reason": "CrashLoopBackOff"}}, crashed(end - 9000))
    kubelet["cart-0", True] = [(end - 9001, "cannot reach postgres://cart:hunter2@db:5432")]
    (status,) = bodies(connect(cluster.kubeconfig).source(namespace).state(), "Pod")["cart-0"]["status"][
        "containerStatuses"
    ]
    assert status["lastState"]["terminated"]["message"] == "cannot reach postgres://cart:[redacted]@db:5432"


def test_a_loud_pod_is_sampled_over_the_whole_window(cluster, connect, kubelet, namespace, end):
    start(cluster, namespace, "cart", {"running": {"startedAt": iso(end - 900)}})
    kubelet["cart-0", False] = [(end - 199.99 + index / 50, f"{index:0200}") for index in range(10_000)]
    evidence = read(connect(cluster.kubeconfig).source(namespace), end)
    assert covered(evidence) == {"cart": True}
    assert {(end - row["time"].timestamp()) // 50 for row in rows(evidence.logs)} == {0, 1, 2, 3}
    assert len(column(evidence.logs, "line")) == len(evidence.logs) < 5000


@pytest.mark.parametrize("rotated", [False, True])
def test_silence_before_a_flood_counts_unless_the_log_was_rotated(cluster, connect, kubelet, namespace, end, rotated):
    start(cluster, namespace, "cart", {"running": {"startedAt": iso(end - 900)}})
    flood = [(end + 1 + index / 500, "x" * 200) for index in range(2000)]
    kubelet["cart-0", False] = flood if rotated else [(end - 899, "listening"), *flood]
    assert covered(read(connect(cluster.kubeconfig).source(namespace), end)) == ({} if rotated else {"cart": False})


def test_streams_that_name_no_namespace_need_the_administrators_word(cluster, connect, serve, namespace, end):
    store = standins.Loki()
    store.write([({"app": app}, [(end - 5, app)]) for app in ("cart", "payroll")])
    cluster.apply(deployment("cart"), namespace=namespace)
    for word, expected in ((None, set()), ("*", {"cart"}), (namespace, {"cart", "payroll"})):
        source = connect(cluster.kubeconfig, loki={"url": serve(store).url, "namespace": word}).source(namespace)
        evidence = read(source, end, "cart", "payroll")
        assert (column(evidence.logs, "line"), "loki.namespace" in gaps(evidence)) == (expected, not word)


def test_a_line_of_a_megabyte_is_cut_and_the_cut_is_stated(cluster, connect, kubelet, namespace, end):
    start(cluster, namespace, "cart", {"running": {"startedAt": iso(end - 900)}})
    kubelet["cart-0", False] = [(end - 160, "x" * 2**20), (end - 30, "after")]
    evidence = read(connect(cluster.kubeconfig).source(namespace), end)
    assert column(evidence.logs, "line") == {"x" * 4000, "after"}
    assert "cut to 4000" in gaps(evidence)


def found_by(store, query, end):
    params = {"query": query, "start": int(end - 200) * 10**9, "end": int(end) * 10**9, "limit": 100}
    _, body = standins.forward(standins.Request("/loki/api/v1/query_range", params, {}), store.url)
    return sorted(line for each in json.loads(body)["data"]["result"] for _, line in each["values"])


WRITTEN = ["[a.b] took 12 ms (db)", "[a.b] took 7 ms (db)", "[axb] took 7 ms (db)", "it's $x password=hunter2 denied"]
TEMPLATES = {
    "": WRITTEN,
    "<*>": WRITTEN,
    "took 7": WRITTEN[1:3],
    "[a.b] took <*> ms (db)": WRITTEN[:2],
    "<*> ms (db)\n  at a frame": WRITTEN[:3],
    "it's $x password=[redacted] denied": WRITTEN[3:],
}


def test_a_cited_template_finds_its_lines_in_loki(store, connect, name, end):
    store.write([(labels(name, "cart"), [(end - 50 + index, line) for index, line in enumerate(WRITTEN)])])
    source = connect(loki={"url": store.url}).source(name)
    assert column(read(source, end).logs, "line") == {line.replace("hunter2", "[redacted]") for line in WRITTEN}
    for template, lines in TEMPLATES.items():
        assert found_by(store, source.cite("logs", "cart", template, Window(end - 200, end)).query, end) == sorted(
            lines
        )


def test_a_cited_template_finds_its_lines_in_every_run(cluster, connect, kubelet, namespace, end):
    start(cluster, namespace, "cart", {"running": {"startedAt": iso(end - 40)}}, crashed(end - 50))
    kubelet["cart-0", True] = [(end - 60, WRITTEN[0])]
    kubelet["cart-0", False] = [(end - 30, line) for line in WRITTEN[1:]]
    source = connect(cluster.kubeconfig).source(namespace)
    assert column(read(source, end).logs, "line") == {line.replace("hunter2", "[redacted]") for line in WRITTEN}
    for template, lines in TEMPLATES.items():
        command = source.cite("logs", "cart", template, Window(end - 200, end)).query
        assert sorted(pasted(cluster, command)) == sorted(lines)


def test_a_trace_is_one_record_though_loki_parts_its_lines_by_level(connect, serve, name, end):
    store, (text, exception, level) = standins.Loki(["detected_level"]), TRACES["Python, chained"]
    for index, line in enumerate(text.split("\n")):
        detected, at = "error" if "ERROR" in line else "unknown", end - 50 + index / 1000
        store.write([(labels(name, "cart", container="app", detected_level=detected), [(at, line)])])
        store.write([(labels(name, "cart", container="proxy"), [(at + 0.0005, "2027-01-01 tick")])])
    evidence = read(connect(loki={"url": serve(store).url}).source(name), end)
    assert [(row["line"], row["exception"]) for row in rows(evidence.logs, level=level)] == [(text, exception)]


def test_otlp_records_keep_their_structured_metadata_whatever_the_workload(connect, serve, name, end):
    text, root, _ = TRACES["Node"]
    thrown = {"exception_type": "TypeError", "exception_message": "fetch failed", "severity_number": "17"}
    store = standins.Loki([*thrown, "exception_stacktrace", "severity_text", "pod"])
    ours = {"k8s_namespace_name": name}
    web = ours | {"k8s_deployment_name": "web", "service_name": "web", "pod": "web-x2x4z"}
    db = ours | {"k8s_statefulset_name": "db", "service_name": "db", "pod": "db-0", "severity_text": "WARN"}
    written = [(web | thrown | {"exception_stacktrace": text}, "no price"), (web | thrown, "no stock"), (db, "slow")]
    store.write([(own, [(end - 50 + 5 * index, body)]) for index, (own, body) in enumerate(written)])
    store.url = serve(store).url
    source = connect(loki={"url": store.url}).source(name)
    assert [(row["pod"], row["level"], row["exception"], row["line"]) for row in rows(read(source, end).logs)] == [
        ("web-x2x4z", "error", root, f"no price\n{text}"),
        ("web-x2x4z", "error", "TypeError: fetch failed", "no stock\nTypeError: fetch failed"),
        ("db-0", "warning", None, "slow"),
    ]
    assert found_by(store, source.cite("logs", "web", root, Window(end - 200, end)).query, end) == ["no price"]


def test_a_loud_run_that_crashed_after_the_snapshot_gives_its_last_lines(cluster, connect, kubelet, namespace, end):
    start(cluster, namespace, "cart", {"running": {"startedAt": iso(end - 150)}})
    source = connect(cluster.kubeconfig).source(namespace)
    source.state()
    start(cluster, namespace, "cart", {"running": {"startedAt": iso(end - 40)}}, crashed(end - 50))
    text, exception, _ = TRACES["Go"]
    noise = [(end - 150 + index / 100, f"{index:0200}") for index in range(9990)]
    kubelet["cart-0", True] = [*noise, *((end - 50, line) for line in text.split("\n"))]
    evidence = read(source, end)
    assert (column(evidence.logs, "exception"), covered(evidence)) == ({None, exception}, {"cart": True})
    assert len(column(evidence.logs, "line")) == len(evidence.logs)


def test_a_finished_pod_is_read_and_older_ones_do_not_crowd_it_out(cluster, connect, kubelet, namespace, end):
    for index, at in enumerate([*(end - 9000 + 600 * n for n in range(9)), end - 50]):
        done = {"terminated": crashed(at)["terminated"] | {"exitCode": 0}}
        status = {"name": "app", "image": "app:1", "imageID": "", "ready": False, "restartCount": 0, "state": done}
        status = {"phase": "Succeeded", "containerStatuses": [status]}
        cluster.apply(pod(f"backfill-{index}", "backfill", namespace, status=status), namespace=namespace)
        kubelet[f"backfill-{index}", False] = [(at - 1, f"run {index}")]
    evidence = read(connect(cluster.kubeconfig).source(namespace), end)
    assert (column(evidence.logs, "line"), covered(evidence)) == ({"run 9"}, {"backfill": False})
