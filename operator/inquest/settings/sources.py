"""Where the evidence comes from. Credentials take the names that prometheus-operator gives them."""

from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from inquest.settings.base import Seconds, Section


def _address(url: str | None) -> str | None:
    if not (url := (url or "").strip().rstrip("/")):
        return None
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.query or parts.fragment or not url.isprintable() or " " in url:
        raise ValueError("should be an address like http://host:9090 or https://host/prefix")
    return url


Address = Annotated[str | None, AfterValidator(_address)]
Label = Annotated[str, Field(pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*$")]

OWN_NAMESPACE_LABELS = {"k8s_namespace_name": "k8s_pod_name", "exported_namespace": "exported_pod"}
"""These come with the data, and name what it is about."""
SCRAPE_NAMESPACE_LABELS = {
    "namespace": "pod",
    "kubernetes_namespace": "kubernetes_pod_name",
    "kubernetes_namespace_name": "kubernetes_pod_name",
}
"""A scraper gives these to all that it takes from a pod, which may be an exporter or a collector."""
NAMESPACE_LABELS = OWN_NAMESPACE_LABELS | SCRAPE_NAMESPACE_LABELS
"""The labels that may name a namespace, most trusted first, each with the label for the pod that goes with it."""
METRIC_NAMESPACE_LABELS = (*NAMESPACE_LABELS, "service_namespace")
"""A service may put anything in the last, so it counts only where no other label or `target_info` contradicts it."""


class Authorization(Section):
    type: str = "Bearer"
    """The scheme of the Authorization header."""
    credentials: SecretStr | None = None
    """The token."""
    credentials_file: Path | None = None
    """A file with the token. It is read for each request, so it may rotate."""


class BasicAuth(Section):
    username: str | None = None
    """The user's name."""
    password: SecretStr | None = None
    """The password."""
    password_file: Path | None = None
    """A file with the password. It is read for each request, so it may rotate."""


class TlsConfig(Section):
    ca_file: Path | None = None
    """The certificate of a private CA, trusted in place of the system's."""
    cert_file: Path | None = None
    """A client certificate. It is loaded again when the file changes."""
    key_file: Path | None = None
    """The client certificate's key."""
    server_name: str | None = None
    """The name to expect in the server's certificate, if it is not the host in `url`."""
    insecure_skip_verify: bool = False
    """Accept any server certificate."""


class Limits(Section):
    timeout: Annotated[Seconds, Field(gt=0)] = 10.0
    """How long one request may take, retries included."""
    concurrency: int = Field(8, ge=1, le=64)
    """The limit on one replica's concurrent requests to this back end."""


class Backend(Limits):
    url: Address = Field(None, repr=False)
    """The address of the HTTP API, with its path prefix if it has one. Unset, this source is not read."""
    tenant: str | None = None
    """Sent as X-Scope-OrgID."""
    headers: dict[str, SecretStr] = Field({})
    """Extra headers for each request."""
    authorization: Authorization = Field(default_factory=Authorization)
    basic_auth: BasicAuth = Field(default_factory=BasicAuth)
    tls_config: TlsConfig = Field(default_factory=TlsConfig)
    datasource: str | None = None
    """The UID of this back end's data source in Grafana, for links."""
    namespace: str | None = None
    """The namespace for data that has none. `*` gives it to any namespace with a service of that name."""
    delay: Seconds = 0.0
    """How long data may take to arrive. Newer data is not read."""

    @model_validator(mode="after")
    def _one_way_to_log_in(self) -> Self:
        token, basic = self.authorization, self.basic_auth
        if (token.credentials or token.credentials_file) and basic.username:
            raise ValueError("takes either authorization or basic_auth, not both")
        if (basic.password or basic.password_file) and not basic.username:
            raise ValueError("needs basic_auth.username with the password")
        if self.tls_config.key_file and not self.tls_config.cert_file:
            raise ValueError("needs tls_config.cert_file with key_file")
        return self


class Convention(Section):
    """How one kind of instrumentation counts requests."""

    name: str
    """What `inquest doctor` calls it."""
    counter: str | None = None
    """A counter of requests. Unset, the histogram's count is used."""
    histogram: str | None = None
    """A classic or native histogram of their duration, without `_bucket`."""
    unit: float = Field(1.0, gt=0)
    """The histogram's unit in seconds: 0.001 for milliseconds."""
    served: str = ""
    """Label matchers that keep only the requests that a service served, not those that it made."""
    failed: list[str] = Field([])
    """Label matchers for failed requests. The first whose label exists is used."""
    also_failed: list[str] = Field([])
    """Label matchers for other failed requests, such as gRPC errors inside HTTP 200. All are used."""
    failed_counter: str | None = None
    """A counter of failed requests, where no label tells them apart."""
    rejected: list[str] = Field([])
    """Label matchers for requests answered 401, 403, 404 or 429. All whose label exists are used."""
    route_labels: list[Label] = Field([])
    """Labels that may name the route. The first one present is used."""
    peer_labels: list[Label] = Field([])
    """For a client's metrics, labels that may name what it called. The first one present is used."""
    peer_namespace_label: Label | None = None
    """The label for the namespace of what it called."""
    service_labels: list[Label] = Field(["service_name", "service", "app", "application", "pod", "job"])
    """Labels that may name the service. The first one present is used."""
    namespace_labels: list[Label] = Field(list(METRIC_NAMESPACE_LABELS))
    """Labels that may name the namespace. The first one present is used."""
    namespace_fix: str | None = None
    """The advice to show if its series have no namespace."""
    relayed: bool = False
    """A collector exposes it for others, so a plain `namespace` label may be the collector's own."""


class PrometheusSettings(Backend):
    public_url: Address = None
    """Where people open Prometheus, for links."""
    conventions: list[Convention] = Field([])
    """Your own request metrics. They take precedence over the built-in conventions."""
    queries: dict[str, str] = Field({})
    """Extra metrics by name, as PromQL. Each is limited to the namespace, and should keep `service` or `pod`."""
    max_series: int = Field(2000, ge=1)
    """The limit on series from one query."""


class TraceSettings(Backend):
    delay: Seconds = 6.0
    """How long spans may take to arrive; OpenTelemetry exports every 5 s. Newer traces are incomplete, and not read."""
    traces: int = Field(48, ge=4, le=1000)
    """How many traces to sample for each service in one read; up to four times as many when few are asked for."""


class JaegerSettings(TraceSettings):
    public_url: Address = None
    """Where people open Jaeger, for links."""


class TempoSettings(TraceSettings):
    delay: Seconds = 35.0
    """How long spans may take to be searchable; Tempo hides its newest 30 s. Newer traces are not read."""
    traces: int = Field(24, ge=4, le=1000)
    """How many traces to sample for each service in one read. Tempo takes one request for each."""


class LokiSettings(Backend):
    delay: Seconds = 2.0
    """How long lines may take to arrive; agents send a batch each second. Newer lines are not read."""


class KubernetesSettings(Limits):
    max_objects: int = Field(5000, ge=1)
    """The limit on objects of one kind in a namespace."""


class ClusterSettings(Section):
    name: str | None = None
    """This cluster's name in stores that hold several clusters."""
    label: Label = "cluster"
    """The label that has the name in Prometheus and Loki. Spans have it in `k8s.cluster.name` or this attribute."""


class GrafanaSettings(Section):
    public_url: Address = None
    """Where people open Grafana. Evidence links to Explore for each back end whose `datasource` is set."""


class SourceSettings(Section):
    """Where the evidence comes from."""

    prometheus: PrometheusSettings = Field(default_factory=PrometheusSettings)
    jaeger: JaegerSettings = Field(default_factory=JaegerSettings)
    tempo: TempoSettings = Field(default_factory=TempoSettings)
    loki: LokiSettings = Field(default_factory=LokiSettings)
    kubernetes: KubernetesSettings = Field(default_factory=KubernetesSettings)
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)
    grafana: GrafanaSettings = Field(default_factory=GrafanaSettings)
    links: dict[str, list[str]] = Field({})
    """For a namespace, or `*` for all, the other namespaces that its Investigations may read and quote."""
    aliases: dict[str, str] = Field({})
    """For a name in telemetry, the service that it means, where Inquest cannot tell."""

    @model_validator(mode="after")
    def _one_trace_store(self) -> Self:
        if self.jaeger.url and self.tempo.url:
            raise ValueError("set either jaeger.url or tempo.url, not both")
        return self
