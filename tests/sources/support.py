"""Small builders of objects and telemetry."""

import json
import secrets

import httpx
import pyarrow.compute as pc
import pytest

from inquest.evidence.tables import Window
from lab import manifests

AHEAD = 180
"""Seconds. Doctor reads up to the present and reports a silence, so its samples go on for as long as the test runs."""


def template(app, **container):
    return {
        "metadata": {"labels": {"app": app}},
        "spec": {"containers": [{"name": "app", "image": "app:1", **container}]},
    }


def deployment(name, app=None, replicas=0, **container):
    return manifests.deployment(name, template(name, **container)["spec"], replicas=replicas, app=app)


def service(name, app=None):
    spec = {"selector": {"app": app or name}, "ports": [{"port": 80}]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def pod(name, app, node=None, **fields):
    body = {"apiVersion": "v1", "kind": "Pod", **template(app), **fields}
    body["metadata"]["name"] = name
    body["spec"] |= {"nodeName": node} if node else {}
    return body


def counter(metric, labels, rate, end, *, every=15, length=600):
    return {"__name__": metric, **labels}, [(end - length + at, rate * at) for at in range(0, length + 1, every)]


def gauge(metric, labels, value, end, *, every=15, length=600):
    return {"__name__": metric, **labels}, [(end - length + at, value) for at in range(0, length + 1, every)]


def calls(namespace, name, rate, end, *, failed=False, labels=(), **timing):
    """A server's span metrics, without durations."""
    status = "STATUS_CODE_ERROR" if failed else "STATUS_CODE_UNSET"
    own = {"service_name": name, "span_kind": "SPAN_KIND_SERVER", "status_code": status, **dict(labels)}
    own |= {"k8s_namespace_name": namespace} if namespace else {}
    return counter("traces_span_metrics_calls_total", own, rate, end, **timing)


def span(name, namespace, at, parent=None, *, kind="SERVER", operation="get", tags=()):
    """A Zipkin span of 20 ms."""
    return {
        "traceId": parent["traceId"] if parent else f"0a{secrets.token_hex(15)}",
        "id": secrets.token_hex(8),
        **({"parentId": parent["id"]} if parent else {}),
        "name": operation,
        "kind": kind,
        "timestamp": round(at * 1e6),
        "duration": 20_000,
        "localEndpoint": {"serviceName": name},
        "tags": ({"k8s.namespace.name": namespace} if namespace else {}) | dict(tags),
    }


def rows(table, **equal):
    for column, value in equal.items():
        table = table.filter(table[column].is_null() if value is None else pc.equal(table[column], value))
    return table.to_pylist()


def column(table, name, **equal):
    return {row[name] for row in rows(table, **equal)}


def levels(evidence, but=None, **equal):
    """Each metric's one level, to compare with a dictionary."""
    found = {}
    for row in rows(evidence.metrics, **equal):
        assert row["value"] == pytest.approx(found.setdefault(row["metric"], row["value"]))
    found.pop(but, None)
    return pytest.approx(found)


def cited(prometheus, source, end, subject, metric, **detail):
    query = source.cite("metrics", subject, metric, Window(end - 60, end), **detail).query
    answer = httpx.post(f"{prometheus.url}/api/v1/query", data={"query": query, "time": end}, trust_env=False).json()
    return sorted(float(each["value"][1]) for each in answer["data"]["result"])


def bodies(evidence, kind):
    return {row["name"]: json.loads(row["body"]) for row in rows(evidence.objects, kind=kind)}


def gaps(evidence):
    return " ".join(gap.message for gap in evidence.gaps)


def covered(evidence):
    """For each service, whether it was only sampled."""
    return {name: each.sampled for each in evidence.coverage for name in each.services}


def everything(evidence):
    tables = (evidence.metrics, evidence.spans, evidence.logs, evidence.calls, evidence.objects)
    return str([[table.to_pylist() for table in tables], evidence.coverage, evidence.gaps])


def kubeconfig(folder, cluster, user=()):
    contexts = [{"name": "c", "context": {"cluster": "c", "user": "u"}}]
    config = {"current-context": "c", "contexts": contexts, "clusters": [{"name": "c", "cluster": cluster}]}
    (folder / "config").write_text(json.dumps(config | {"users": [{"name": "u", "user": dict(user)}]}))
    return folder / "config"
