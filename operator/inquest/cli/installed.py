"""The Investigations in a cluster, read and created with the user's credentials."""

import time
from urllib.parse import quote

from inquest.cli.terminal import note
from inquest.errors import InquestError
from inquest.resource.investigation import GROUP, PLURAL, VERSION, Investigation
from inquest.resource.spec import Spec
from inquest.sources.http import Refusal
from inquest.sources.kubernetes import Kubernetes

POLL = 0.5  # seconds
UNCLAIMED = 60.0  # Seconds after which an Investigation with no status means that no operator serves the namespace.


class Installed:
    def __init__(self, kubernetes: Kubernetes, namespace: str | None) -> None:
        self._api, self._namespace = kubernetes.api, namespace or kubernetes.default_namespace
        self._path = f"/apis/{GROUP}/{VERSION}/namespaces/{quote(self._namespace, safe='')}/{PLURAL}"

    def get(self, name: str) -> Investigation:
        try:
            return Investigation.model_validate(self._api.json(f"{self._path}/{quote(name, safe='')}"))
        except Refusal as refusal:
            raise self._explained(refusal) from None

    def newest(self) -> Investigation:
        try:
            accept = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}
            listed = [item["metadata"] for item in self._api.json(self._path, headers=accept)["items"] or []]
        except Refusal as refusal:
            raise self._explained(refusal) from None
        if not listed:
            raise InquestError(f"The namespace {self._namespace} has no Investigations.")
        return self.get(max(listed, key=lambda each: (each["creationTimestamp"], each["name"]))["name"])

    def create(self, spec: Spec) -> Investigation:
        body = Investigation(metadata={"generateName": "manual-"}, spec=spec).wire()
        try:
            return Investigation.model_validate(self._api.write("POST", self._path, body))
        except Refusal as refusal:
            raise self._explained(refusal) from None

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

    def _explained(self, refusal: Refusal) -> InquestError:
        if refusal.status == 404 and '"' not in refusal.reason:  # It names no object, so the route itself is missing.
            return InquestError("Inquest is not installed in this cluster: it has no Investigation CRD.")
        return InquestError(f"{refusal.reason}.") if refusal.status in (403, 404) else refusal
