"""The Investigations in a cluster, read and created with the user's credentials."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from inquest.cli.terminal import note
from inquest.errors import InquestError
from inquest.resource.investigation import Investigation
from inquest.resource.spec import Spec
from inquest.sources.client import Refusal
from inquest.sources.kubeclient import METADATA_ONLY, investigations
from inquest.sources.kubernetes import Kubernetes

POLL = 0.5  # seconds
UNCLAIMED = 60.0  # Seconds after which an Investigation with no status means that no operator serves the namespace.


class Installed:
    def __init__(self, kubernetes: Kubernetes, namespace: str | None) -> None:
        self._api, self._namespace = kubernetes.api, namespace or kubernetes.default_namespace

    def get(self, name: str) -> Investigation:
        with _explained():
            return Investigation.model_validate(self._api.json(investigations(self._namespace, name)))

    def newest(self) -> Investigation:
        with _explained():
            listed = [
                item["metadata"] for item in self._api.items(investigations(self._namespace), headers=METADATA_ONLY)
            ]
        if not listed:
            raise InquestError(f"The namespace {self._namespace} has no Investigations.")
        return self.get(max(listed, key=lambda each: (each["creationTimestamp"], each["name"]))["name"])

    def create(self, spec: Spec) -> Investigation:
        body = Investigation(metadata={"generateName": "manual-"}, spec=spec).wire()
        with _explained():
            return Investigation.model_validate(self._api.write("POST", investigations(self._namespace), body))

    def follow(self, investigation: Investigation) -> Investigation:
        """Wait for its end, and tell each change on stderr."""
        name, began, last = investigation.metadata["name"], time.monotonic(), ""
        while not ((status := investigation.status).phase and status.phase.finished):
            if not status.phase and time.monotonic() - began > UNCLAIMED:
                raise InquestError(f"No operator has taken up {name}. Check that one serves {self._namespace}.")
            if (now := f"{status.phase or 'Pending'}  {status.summary or status.answer}".strip()) != last:
                note(f"{time.monotonic() - began:5.1f}s  {now}")
                last = now
            time.sleep(POLL)
            investigation = self.get(name)
        return investigation


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        if refusal.status == 404 and '"' not in refusal.reason:  # It names no object, so the route itself is missing.
            raise InquestError("Inquest is not installed in this cluster: it has no Investigation CRD.") from None
        if refusal.status in (403, 404):
            raise InquestError(f"{refusal.reason}.") from None
        raise
