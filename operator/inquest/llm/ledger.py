"""The day's tokens, kept outside the process so that neither a restart nor a second replica resets them.

Tokens are reserved before a request and corrected after it, so concurrent runs cannot overshoot together, and a run
that dies has paid. The operator keeps the tally on a Lease; the command line keeps it in the user's state folder.
"""

import json
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Protocol

from inquest.llm.state import state_file
from inquest.settings.sources import KubernetesSettings
from inquest.sources.client import Refusal
from inquest.sources.kubeclient import KubeClient
from inquest.sources.kubernetes import Kubernetes

LEASE = "inquest-model-tokens"
ANNOTATION = "inquest.dev/tokens"


class Ledger(Protocol):
    def add(self, tokens: int, limit: int | None = None) -> bool:
        """Add to today's tally, unless that would pass `limit`. Raises if the tally cannot be kept."""


def _added(tally: str, tokens: int, limit: int | None) -> str | None:
    today = datetime.now(UTC).date().isoformat()
    total = json.loads(tally or "{}").get(today, 0) + tokens
    return None if limit is not None and total > limit else json.dumps({today: max(total, 0)})


class FileLedger:
    def add(self, tokens: int, limit: int | None = None) -> bool:
        with state_file("model-tokens") as file:
            if tally := _added(file.read(), tokens, limit):
                file.write(tally)
        return tally is not None


class LeaseLedger:
    """The tally as an annotation on a Lease, written with a `resourceVersion` precondition."""

    def __init__(self, namespace: str, *, context: str | None = None) -> None:
        self._leases, self._context = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases", context

    @cached_property
    def _api(self) -> KubeClient:
        return Kubernetes(KubernetesSettings(), self._context).api

    def add(self, tokens: int, limit: int | None = None) -> bool:
        tally: str | None = None

        def change(lease: Any) -> Any:
            nonlocal tally
            annotations = lease["metadata"].get("annotations", {})
            tally = _added(annotations.get(ANNOTATION, ""), tokens, limit)
            return tally and {"metadata": lease["metadata"] | {"annotations": annotations | {ANNOTATION: tally}}}

        self._api.update(f"{self._leases}/{LEASE}", change, known=self._lease())
        return tally is not None

    def _lease(self) -> Any:
        """None if another run has just created it."""
        try:
            return self._api.json(f"{self._leases}/{LEASE}")
        except Refusal as refusal:
            if refusal.status != 404:
                raise
        try:
            return self._api.write("POST", self._leases, {"metadata": {"name": LEASE}})
        except Refusal as refusal:
            if refusal.status != 409:
                raise
        return None
