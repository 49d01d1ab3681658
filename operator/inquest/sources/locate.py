"""Finding a cluster's Prometheus, Jaeger, Tempo and Loki, as the usual charts install them.

Services are chosen by name and port, and then asked a question that only the real back end answers. Requests go through
the API server's service proxy, which checks the user's credentials and does not pass them on. Only the command line
does this: the operator takes addresses from its settings alone.
"""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any, NamedTuple, TypeVar

from pydantic import SecretStr

from inquest.errors import SourceError
from inquest.settings.sources import Authorization, Limits, SourceSettings
from inquest.sources.client import Refusal
from inquest.sources.kubeclient import KubeClient, access
from inquest.sources.kubernetes import Kubernetes

S = TypeVar("S", bound=SourceSettings)

PROBE = Limits(timeout=4)  # A Service with no pods is refused at once; this is for one that a network policy hides.
MOST_TRIED = 6  # Services of one kind.
USUAL_NAMESPACES = ("monitoring", "observability", "prometheus", "istio-system", "tracing", "jaeger", "tempo", "loki")


class Product(NamedTuple):
    section: str
    names: str
    """What its Service is called, or labelled as."""
    ports: tuple[int, ...]
    """Best first."""
    bases: tuple[str, ...]
    probes: tuple[tuple[str, str], ...]
    """Paths, each with a key that its answer has."""


PRODUCTS = (
    Product(
        "prometheus",
        "prometheus|thanos-query|mimir|vmsingle|victoria-metrics",
        (9090, 10902, 8428, 8429, 80, 8080),
        ("", "/prometheus"),
        (("/api/v1/query?query=1", "data"),),
    ),
    Product(
        "jaeger",
        "jaeger|^tracing$",
        (16686, 80),
        ("", "/jaeger", "/jaeger/ui"),
        (("/api/v3/services", "services"), ("/api/services", "data")),
    ),
    Product("tempo", "tempo(?!ral)", (3200, 3100, 80), ("",), (("/api/search?limit=1", "metrics"),)),
    Product("loki", "loki", (3100, 80), ("",), (("/loki/api/v1/labels", "status"),)),
)
# The charts' other Services, which answer no queries.
_PARTS = re.compile(
    r"alertmanager|exporter|operator$|kube-state|pushgateway|grafana$|adapter|agent|canary|memberlist|cache|ingester"
    r"|distributor|compactor|scheduler|ruler|-write|-backend|store-gateway|index-gateway|metrics-generator"
)


class Found(NamedTuple):
    section: str
    namespace: str
    service: str
    port: int
    base: str = ""
    problem: str | None = None
    """Why it cannot be used as it is."""

    @property
    def url(self) -> str:
        """Its address inside the cluster."""
        return f"http://{self.service}.{self.namespace}.svc:{self.port}{self.base}"

    @property
    def proxy_path(self) -> str:
        return f"/api/v1/namespaces/{self.namespace}/services/{self.service}:{self.port}/proxy{self.base}"


def find(kubernetes: Kubernetes, namespace: str) -> list[Found]:
    """For each product the best Service that answers, or else the best that does not, with the reason."""
    services = list(_services(kubernetes, namespace))
    tries = [(product, each) for product in PRODUCTS for each in _candidates(product, services, namespace)]
    with ThreadPoolExecutor(len(PRODUCTS) * MOST_TRIED) as threads:
        results = list(threads.map(lambda pair: _probed(kubernetes, *pair), tries))
    best: dict[str, Found] = {}
    for found in sorted(results, key=lambda found: found.problem is not None):
        best.setdefault(found.section, found)
    if "jaeger" in best and "tempo" in best:  # Inquest reads one store of traces.
        del best["jaeger" if best["jaeger"].problem and not best["tempo"].problem else "tempo"]
    return list(best.values())


def has_address(settings: SourceSettings) -> bool:
    return any(getattr(settings, product.section).url for product in PRODUCTS)


def through_proxy(settings: S, kubernetes: Kubernetes, found: list[Found]) -> S:
    """The settings, with the back ends that answered reached through the API server."""
    current = access(kubernetes.api.configuration)
    scheme, _, token = current.headers.get("Authorization", "").partition(" ")
    login = Authorization(type=scheme or "Bearer", credentials=SecretStr(token) if token else None)
    return settings.model_copy(
        update={
            each.section: getattr(settings, each.section).model_copy(
                update={"url": kubernetes.api.url + each.proxy_path, "authorization": login, "tls_config": current.tls}
            )
            for each in found
            if not each.problem
        }
    )


def _services(kubernetes: Kubernetes, namespace: str) -> Iterator[Any]:
    try:
        yield from kubernetes.api.items("/api/v1/services")
    except Refusal:  # Many users may list Services only in some namespaces.
        for name in dict.fromkeys((namespace, *USUAL_NAMESPACES)):
            with suppress(Refusal):
                yield from kubernetes.api.items(f"/api/v1/namespaces/{name}/services")


def _candidates(product: Product, services: list[Any], namespace: str) -> list[Found]:
    found = []
    for service in services:
        metadata = service["metadata"]
        names = metadata["name"], metadata.get("labels", {}).get("app.kubernetes.io/name", "")
        ports = {port["port"] for port in service["spec"].get("ports", [])}
        port = next((port for port in product.ports if port in ports), None)
        if port and any(re.search(product.names, name) for name in names) and not _PARTS.search(names[0]):
            found.append(Found(product.section, metadata["namespace"], metadata["name"], port))

    def rank(each: Found) -> tuple[bool, bool, int, int]:
        usual = each.namespace in USUAL_NAMESPACES
        return each.namespace != namespace, not usual, product.ports.index(each.port), len(each.service)

    return sorted(found, key=rank)[:MOST_TRIED]


def _probed(kubernetes: Kubernetes, product: Product, candidate: Found) -> Found:
    name = product.section.title()
    problem = f"It does not answer as {name} does. Set {product.section}.url."
    with closing(KubeClient(kubernetes.api.configuration, PROBE, name, advice="")) as client:
        for found in (candidate._replace(base=base) for base in product.bases):
            for path, key in product.probes:
                try:
                    answer = client.get(found.proxy_path + path)
                except Refusal as refusal:
                    if refusal.status == 403 and "services/proxy" in refusal.reason:
                        return found._replace(problem=f"You may not get services/proxy in {found.namespace}.")
                    if refusal.status in (401, 403, 502, 503, 504):
                        return found._replace(problem=str(refusal))
                except SourceError as error:
                    return found._replace(problem=str(error))
                else:
                    # Jaeger answers any unknown path with its web page, and an empty store with `{}`.
                    if answer.strip() == b"{}" or (answer.lstrip().startswith(b"{") and f'"{key}"'.encode() in answer):
                        return found
    return candidate._replace(problem=problem)
