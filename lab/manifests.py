"""Kubernetes objects, as every lab and the tests write them."""

from typing import Any

Object = dict[str, Any]


def named(version: str, kind: str, name: str, **fields: Any) -> Object:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def deployment(name: str, pod: Object, *, replicas: int = 1, app: str | None = None, **labels: str) -> Object:
    """`pod` is the spec of its pods. They are selected by the label `app`, and carry `labels` too."""
    selector = {"app": app or name}
    template = {"metadata": {"labels": selector | labels}, "spec": pod}
    spec = {"replicas": replicas, "selector": {"matchLabels": selector}, "template": template}
    return named("apps/v1", "Deployment", name, spec=spec)
