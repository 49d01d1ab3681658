"""The Kubernetes API: paged lists as raw JSON, and containers' logs.

The `kubernetes` package finds the credentials. Its models are not used: they cost several times the JSON that they
are made from. Each page is trimmed, redacted and packed into Arrow before the next is read.
"""

import os
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import pyarrow as pa

from inquest.errors import SettingsError, SourceError
from inquest.evidence.redaction import ObjectRedactor, redact
from inquest.evidence.tables import SCHEMAS, Gap, conform
from inquest.settings.sources import KubernetesSettings, TlsConfig
from inquest.sources.http import Access, Client, Params, Refusal
from inquest.sources.objects import NAMESPACE, Kind, Object

PAGE = 500  # As kubectl does.
MAX_KIND_BYTES = 64 << 20  # Of one kind in one namespace, so that huge objects cannot take the operator's memory.
NOTHING = SCHEMAS["objects"].empty_table()
_ONLY_METADATA = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"}
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class Listing(NamedTuple):
    objects: pa.Table
    gap: Gap | None = None


class Kubernetes:
    def __init__(self, settings: KubernetesSettings, context: str | None) -> None:
        self._settings = settings
        self._configuration, self.default_namespace = configure(context)
        host, mend = self._configuration.host, "Check the kubeconfig or the ServiceAccount."
        self.api = Client("Kubernetes", host, settings, self.access, mend)
        # Logs come from the kubelets. One that hangs must not make the API server count as down.
        self.kubelets = Client("Kubernetes", host, settings, self.access, mend)

    def list(self, kind: Kind, namespace: str, redactor: ObjectRedactor) -> Listing:
        namespace = namespace if kind.namespace is None else kind.namespace
        where = f"{kind.resource} in {namespace}" if namespace else kind.resource
        pages, params, problem = [NOTHING], {"limit": PAGE, **dict(kind.selector)}, None
        try:
            with self.api.parsing():
                while True:
                    headers = _ONLY_METADATA if kind.name == "ConfigMap" else None
                    page = self.api.json(kind.path(namespace), params, headers=headers)
                    items, room = page["items"] or [], self._settings.max_objects - sum(map(len, pages))
                    pages.append(_prepare(kind, items[:room], redactor) if items else NOTHING)
                    params["continue"] = (page.get("metadata") or {}).get("continue")
                    if not params["continue"] and len(items) <= room:
                        break
                    full = len(pages) > self._settings.max_objects or sum(p.nbytes for p in pages) > MAX_KIND_BYTES
                    if full or len(items) >= room:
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
            return self.kubelets.get(f"/api/v1/namespaces/{namespace}/pods/{pod}/log", params)
        except Refusal as refusal:
            if refusal.status in (400, 404) and ("not found" in refusal.reason or "waiting to" in refusal.reason):
                raise Gone(str(refusal)) from refusal
            raise SourceError(explain(refusal, "get", f"pods/log in {namespace}")) from refusal

    def close(self) -> None:
        self.api.close()
        self.kubelets.close()

    def access(self) -> Access:
        return access(self._configuration)


def access(config: Any) -> Access:
    """The current credentials. Asking for the token renews one that has been rotated."""
    try:
        token = config.auth_settings().get("BearerToken", {}).get("value")
    except Exception as error:  # A credential plugin may fail in any way.
        raise SourceError(f"The credentials for Kubernetes cannot be renewed: {redact(str(error))}") from error
    tls = TlsConfig(
        ca_file=config.ssl_ca_cert,
        cert_file=config.cert_file,
        key_file=config.key_file,
        server_name=config.tls_server_name,
        insecure_skip_verify=not config.verify_ssl,
    )
    return Access({"Authorization": token.strip()} if token else {}, tls, config.proxy)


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


def configure(context: str | None) -> tuple[Any, str]:
    """As kubectl does: the kubeconfig if there is one, or else the pod's ServiceAccount."""
    import kubernetes

    config: Any = kubernetes.config  # It has no type annotations.
    configuration, files = kubernetes.client.Configuration(), os.environ.get("KUBECONFIG") or "~/.kube/config"
    has_file = any(Path(file).expanduser().is_file() for file in files.split(os.pathsep))
    try:
        if not has_file and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(configuration)
            return configuration, _POD_NAMESPACE.read_text().strip() if _POD_NAMESPACE.exists() else "default"
        loader = config.kube_config.KubeConfigLoader(
            config.kube_config.KubeConfigMerger(files).config, context, config_base_path=None
        )
        loader.load_and_set(configuration)
    except Exception as error:  # The loader lets YAML's, the file system's and its own errors through.
        cause = redact(str(error).splitlines()[0]) if has_file and str(error) else "there is no such file"
        raise SettingsError(f"The kubeconfig {files} cannot be used: {cause.rstrip('.')}.") from error
    return configuration, loader.current_context["context"].get("namespace") or "default"
