"""Before a live run: the mistakes that deserve one clear line, and the back ends that nobody had to type."""

import difflib
from contextlib import closing
from datetime import datetime
from urllib.parse import quote

from inquest.cli.terminal import note
from inquest.errors import InquestError, SettingsError, SourceError
from inquest.evidence.tables import Window
from inquest.settings import Settings
from inquest.sources import locate
from inquest.sources.client import Refusal
from inquest.sources.kubernetes import Kubernetes
from inquest.sources.live import LiveSource

RECENT = 900.0  # Seconds of telemetry in which a service that Kubernetes does not know is looked for.


def prepared(settings: Settings, context: str | None, namespace: str | None) -> Settings:
    """Check the way into the namespace. If no back end has an address, use those that the cluster has."""
    try:
        kubernetes = Kubernetes(settings.kubernetes, context)
    except SettingsError:
        if locate.has_address(settings):
            return settings  # Telemetry alone can be investigated, and the missing cluster is listed as a gap.
        raise
    with closing(kubernetes):
        namespace = namespace or kubernetes.default_namespace
        try:
            check_access(kubernetes, namespace)
        except SourceError:
            if not locate.has_address(settings):
                raise
        if locate.has_address(settings):
            return settings
        found = locate.find(kubernetes, namespace)
        for each in found:
            note(f"Cannot use {each.url}. {each.problem}" if each.problem else f"Using {each.url}.")
        return locate.through_proxy(settings, kubernetes, found)


def check_access(kubernetes: Kubernetes, namespace: str) -> None:
    """Raises InquestError for the user's own mistakes, and SourceError if the API server is in trouble."""
    path = f"/api/v1/namespaces/{quote(namespace, safe='')}"

    def status(path: str) -> int:
        try:
            kubernetes.api.get(path, {"limit": 1})
        except Refusal as refusal:
            if refusal.status not in (401, 403, 404):
                raise
            return refusal.status
        return 200

    own = status(path)
    if own == 401:
        raise InquestError("Kubernetes refused your credentials (401). They may have expired: log in again.")
    if own == 404:
        raise InquestError(f"The namespace {namespace} does not exist.")
    if status(f"{path}/pods") == 403 and status(f"{path}/services") == 403:
        raise InquestError(f"You may not list pods or services in {namespace}. Ask for the permission to view it.")


def unknown_service(source: LiveSource, service: str, started_at: datetime) -> str:
    """Says so if neither an object nor the telemetry has this name."""
    state, known = source.state(), source.scopes[0].names.services
    if service in known or any(gap.kind in (None, "Service", "Deployment", "Pod") for gap in state.gaps):
        return ""
    if service in state.objects["name"].to_pylist() or source.scopes[0].names.service(service) in known:
        return ""
    noticed = started_at.timestamp()
    seen = source.read(Window(noticed - RECENT, noticed), ["metrics", "spans"], [service])
    if any(service in table["service"].unique().to_pylist() for table in (seen.metrics, seen.spans)):
        return ""
    near = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(service, known, 1))
    return f"The namespace {source.namespace} has no service {service}.{near}"
