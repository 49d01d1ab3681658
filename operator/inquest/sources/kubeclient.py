"""The one client of the Kubernetes API: for evidence, for the command line and for the controller.

The `kubernetes` package finds the credentials and sends the requests. Answers stay JSON: its models take several times
as long to make, and the typed APIs of pods and Deployments alone would add 26 MiB to the operator.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, unquote

import urllib3
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from inquest.errors import SettingsError, SourceError
from inquest.evidence.redaction import redact
from inquest.resource.investigation import GROUP, PLURAL, VERSION
from inquest.settings.sources import Limits, TlsConfig
from inquest.sources import pools
from inquest.sources.access import Access, tls_context
from inquest.sources.client import HEADERS, Attempt, Client, Params, Refusal
from inquest.sources.objects import Object

PAGE = 500  # As kubectl does.
CONFLICTS = 20  # Each one means that another writer got through, so this many in a row is rare even in a storm.
METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"}
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class Page(NamedTuple):
    items: list[Object]
    more: bool


class KubeClient(Client[Any]):
    def __init__(
        self,
        configuration: Any,
        limits: Limits,
        name: str = "Kubernetes",
        advice: str = "Check the kubeconfig or the ServiceAccount.",
    ) -> None:
        super().__init__(name, configuration.host, limits, partial(access, configuration), advice)
        self.configuration = configuration

    def get(self, path: str, params: Params | None = None, *, headers: Params | None = None) -> bytes:
        return self.call(partial(self._send, "GET", path, params, headers or {}, None))

    def json(self, path: str, params: Params | None = None, *, headers: Params | None = None) -> Any:
        return self.decode(self.get(path, params, headers=headers))

    def pages(self, path: str, params: Params | None = None, *, headers: Params | None = None) -> Iterator[Page]:
        params = {"limit": PAGE, **(params or {})}
        while True:
            with self.parsing():
                page = self.json(path, params, headers=headers)
                items, token = page["items"] or [], (page.get("metadata") or {}).get("continue")
            yield Page(items, more=bool(token))
            if not token:
                return
            params["continue"] = token

    def items(self, path: str, *, headers: Params | None = None) -> Iterator[Object]:
        return (item for page in self.pages(path, headers=headers) for item in page.items)

    def write(self, method: str, path: str, body: Object) -> Any:
        """Sent once, as a write may not be safe to repeat."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        return self.decode(self.once(partial(self._send, method, path, None, {"Content-Type": kind}, body)))

    def update(
        self,
        path: str,
        change: Callable[[Object], Object | None],
        *,
        known: Object | None = None,
        subresource: str = "",
        method: Literal["PUT", "PATCH"] = "PUT",
    ) -> Object:
        """Writes the fields that `change` gives, if any, and only over the version of the object that it saw.

        After a conflict the object is read again, and `change` is asked again. `known` saves the first read.
        """
        unused = [known] if known else []

        def attempt() -> Object:
            current: Object = unused.pop() if unused else self.json(path)
            if (fields := change(current)) is None:
                return current
            body = current | fields if method == "PUT" else fields
            precondition = {"resourceVersion": current["metadata"]["resourceVersion"]}
            body["metadata"] = body.get("metadata", {}) | precondition
            body["metadata"].pop("managedFields", None)
            return dict(self.write(method, f"{path}/{subresource}".rstrip("/"), body))

        return Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, Refusal) and error.status == 409),
            stop=stop_after_attempt(CONFLICTS),
            wait=wait_random_exponential(0.005, 0.2),
            reraise=True,
        )(attempt)

    def _connect(self, access: Access) -> Any:
        from kubernetes.client import ApiClient

        api = ApiClient(self.configuration)
        api.default_headers = HEADERS
        manager = api.rest_client.pool_manager
        # urllib3's own context refuses older clusters' CAs from Python 3.13, and it would retry a second time.
        manager.connection_pool_kw.update(
            ssl_context=tls_context(access.tls, self.url),
            ca_certs=None,
            cert_file=None,
            key_file=None,
            retries=False,
            maxsize=self._limits.concurrency,
        )
        pools.limit(manager)
        return api

    def _send(
        self, method: str, path: str, params: Params | None, headers: Params, body: Object | None, attempt: Attempt[Any]
    ) -> bytes:
        from kubernetes.client import ApiException

        api, access, timeout = attempt
        _, url, sent, _, _ = api.param_serialize(
            method, path, query_params=params, header_params={**access.headers, **headers}, _host=self.url
        )
        with pools.plain_errors(ApiException):
            response = api.call_api(method, url, sent, body, _request_timeout=timeout).response
            with pools.chunks(response) as chunks:
                return self._body(response.status, chunks, attempt)


def investigations(namespace: str | None, name: str | None = None) -> str:
    """The path of one Investigation, of a namespace's, or of all."""
    within = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    return f"/apis/{GROUP}/{VERSION}{within}/{PLURAL}" + ("" if name is None else f"/{quote(name, safe='')}")


def access(config: Any) -> Access:
    """The current credentials. Asking for the token renews one that has been rotated."""
    from kubernetes.client.rest import should_bypass_proxies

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
    proxy = None if should_bypass_proxies(config.host, config.no_proxy or "") else config.proxy
    return Access({"Authorization": token.strip()} if token else {}, tls, proxy)


def configure(context: str | None) -> tuple[Any, str]:
    """As kubectl does: the kubeconfig if there is one, or else the pod's ServiceAccount."""
    import kubernetes

    config: Any = kubernetes.config  # It has no type annotations.
    configuration, files = kubernetes.client.Configuration(), os.environ.get("KUBECONFIG") or "~/.kube/config"
    has_file = any(Path(file).expanduser().is_file() for file in files.split(os.pathsep))
    try:
        if not has_file and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(configuration)
            namespace = _POD_NAMESPACE.read_text().strip() if _POD_NAMESPACE.exists() else "default"
        else:
            merged = config.kube_config.KubeConfigMerger(files).config
            loader = config.kube_config.KubeConfigLoader(merged, context, config_base_path=None)
            loader.load_and_set(configuration)
            namespace = loader.current_context["context"].get("namespace") or "default"
            if hasattr(loader, "proxy"):  # A kubeconfig's proxy-url outranks NO_PROXY.
                configuration.no_proxy = None
        if configuration.proxy and (login := urllib3.util.parse_url(configuration.proxy).auth):
            configuration.proxy_headers = urllib3.make_headers(proxy_basic_auth=unquote(login))
    except Exception as error:  # The loader lets YAML's, the file system's and its own errors through.
        cause = redact(str(error).splitlines()[0]) if has_file and str(error) else "there is no such file"
        raise SettingsError(f"The kubeconfig {files} cannot be used: {cause.rstrip('.')}.") from error
    return configuration, namespace
