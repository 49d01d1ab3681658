"""Evidence from the Kubernetes API: lists of objects, and containers' logs.

Each page is trimmed, redacted and packed into Arrow before the next is read.
"""

from typing import NamedTuple

import orjson
import pyarrow as pa

from inquest.errors import SourceError
from inquest.evidence.redaction import ObjectRedactor
from inquest.evidence.tables import SCHEMAS, Gap, conform
from inquest.settings.sources import KubernetesSettings
from inquest.sources.client import Params, Refusal
from inquest.sources.kubeclient import METADATA_ONLY, KubeClient, configure
from inquest.sources.objects import NAMESPACE, Kind, Object

MAX_KIND_BYTES = 64 << 20  # Of one kind in one namespace, so that huge objects cannot take the operator's memory.
NOTHING = SCHEMAS["objects"].empty_table()


class Listing(NamedTuple):
    objects: pa.Table
    gap: Gap | None = None


class Kubernetes:
    def __init__(self, settings: KubernetesSettings, context: str | None) -> None:
        self._settings = settings
        configuration, self.default_namespace = configure(context)
        self.api = KubeClient(configuration, settings)
        # Logs come from the kubelets. One that hangs must not make the API server count as down.
        self.kubelets = KubeClient(configuration, settings)

    def list(self, kind: Kind, namespace: str, redactor: ObjectRedactor) -> Listing:
        namespace = namespace if kind.namespace is None else kind.namespace
        where = f"{kind.resource} in {namespace}" if namespace else kind.resource
        pages, problem = [NOTHING], None
        headers = METADATA_ONLY if kind.name == "ConfigMap" else None
        try:
            with self.api.parsing():
                for items, more in self.api.pages(kind.path(namespace), dict(kind.selector), headers=headers):
                    room = self._settings.max_objects - sum(map(len, pages))
                    pages.append(_prepare(kind, items[:room], redactor) if items else NOTHING)
                    full = len(pages) > self._settings.max_objects or sum(p.nbytes for p in pages) > MAX_KIND_BYTES
                    if len(items) > room or (more and (full or len(items) == room)):
                        problem = f"Only the first {sum(map(len, pages))} {where} were read (kubernetes.max_objects)."
                        break
        except SourceError as error:
            if kind.add_on and isinstance(error, Refusal) and error.status == 404:
                return Listing(NOTHING)
            problem = explain(error, "list", where)
            if read := sum(map(len, pages)):
                problem = f"The list of {where} is incomplete: it broke after {read}. {problem}"
        return Listing(pa.concat_tables(pages), Gap("objects", problem, kind.gap or kind.name) if problem else None)

    def namespace(self, name: str, redactor: ObjectRedactor) -> Listing:
        try:
            with self.api.parsing():
                return Listing(_prepare(NAMESPACE, [self.api.json(f"/api/v1/namespaces/{name}")], redactor))
        except SourceError as error:
            return Listing(NOTHING, Gap("objects", explain(error, "get", f"the namespace {name}"), "Namespace"))

    def log(self, namespace: str, pod: str, params: Params) -> bytes:
        try:
            body = self.kubelets.get(f"/api/v1/namespaces/{namespace}/pods/{pod}/log", params)
        except Refusal as refusal:
            if refusal.status in (400, 404) and ("not found" in refusal.reason or "waiting to" in refusal.reason):
                raise Gone(str(refusal)) from refusal
            raise SourceError(explain(refusal, "get", f"pods/log in {namespace}")) from refusal
        if body.startswith(b"unable to retrieve container logs"):  # The kubelet says so with status 200.
            raise Gone(f"The kubelet no longer has this log of {pod}.")
        return body

    def close(self) -> None:
        self.api.close()
        self.kubelets.close()


class Gone(SourceError):
    """The container has gone since the snapshot, or has not started."""


def explain(error: SourceError, verb: str, what: str) -> str:
    if isinstance(error, Refusal) and error.status == 403:
        return f"Inquest may not {verb} {what}. Grant it that permission."
    return str(error)


def _pack(objects: list[Object]) -> pa.Table:
    columns = {
        "kind": [item["kind"] for item in objects],
        "namespace": [item["metadata"].get("namespace") for item in objects],
        "name": [item["metadata"]["name"] for item in objects],
        "body": [orjson.dumps(item) for item in objects],
    }
    return conform("objects", pa.table({name: pa.array(values, pa.string()) for name, values in columns.items()}))


def _prepare(kind: Kind, items: list[Object], redactor: ObjectRedactor) -> pa.Table:
    objects = [{**kind.trim(item), "apiVersion": kind.version, "kind": kind.name} for item in items]
    redactor.redact(objects)
    return _pack(objects)
