"""`inquest mcp` with no target: a cluster's Investigations to list, start and read, and each one to explore."""

import json
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any

from pydantic import AwareDatetime, Field, create_model

from inquest.llm.actions import Action
from inquest.mcp.cluster import StatusAccount
from inquest.mcp.incident import cluster_looks
from inquest.mcp.server import Briefing, IncidentTools, Verify
from inquest.mcp.targets import open_incident
from inquest.resource.investigation import Investigation
from inquest.resource.spec import Spec
from inquest.settings import Settings
from inquest.sources.kubeclient import investigations
from inquest.sources.kubernetes import Kubernetes

LISTED = 30
PAGE = 100
_NAME = r"^[a-z0-9][-a-z0-9.]*$"


class InNamespace(Action):
    namespace: str | None = Field(None, pattern=_NAME, description="The namespace. Default: the server's own.")


class Named(InNamespace):
    investigation: str = Field(pattern=_NAME, description="The Investigation's name.")


class List(InNamespace):
    """List the namespace's newest Investigations, with their verdicts."""

    action = "list"


class Start(InNamespace):
    """Ask the installed Inquest to investigate. It answers with a name at once: `read` that until it has finished."""

    action = "start"
    service: str | None = Field(None, max_length=253, description="Where the symptom shows. Default: anywhere.")
    symptom: str | None = Field(None, max_length=4096, description="What was noticed.")
    started_at: AwareDatetime | None = Field(None, description="When, as 2027-01-01T02:00:00Z. Default: now.")


class Read(Named):
    """Read an Investigation: its phase, verdict, causes and suspects."""

    action = "read"


class ClusterTools:
    instructions = (
        "Finds and proves the root causes of incidents in Kubernetes. `list` or `start` an Investigation, and `read` "
        "its verdict. If it is inconclusive, call `brief`, explore the data, then `verify`."
    )

    def __init__(self, settings: Settings, namespace: str | None, context: str | None) -> None:
        self._settings, self._namespace, self._context = settings, namespace, context
        self._open: tuple[tuple[str | None, str], IncidentTools] | None = None
        self._closing = ExitStack()
        exploring: tuple[type[Action], ...] = (Briefing, *cluster_looks(settings), Verify)
        self.actions: Sequence[type[Action]] = (List, Start, Read, *map(_of_any_investigation, exploring))

    def writes(self, action: type[Action]) -> bool:
        return issubclass(action, Start | Verify)

    def run(self, action: Action) -> str:
        assert isinstance(action, InNamespace)
        namespace = action.namespace or self._namespace
        if isinstance(action, Named) and not isinstance(action, Read):
            return self._incident(namespace, action.investigation).run(action)
        with closing(Kubernetes(self._settings.kubernetes, self._context)) as kubernetes:
            api, namespace = kubernetes.api, namespace or kubernetes.default_namespace
            if isinstance(action, Read):
                return _told(StatusAccount(api, namespace, action.investigation).read())
            if isinstance(action, Start):
                spec = Spec(service=action.service, symptom=action.symptom, started_at=action.started_at)
                body = Investigation(metadata={"generateName": "manual-"}, spec=spec).wire()
                return _row(api.write("POST", investigations(namespace), body))
            rows = [_row(item) for page in api.pages(investigations(namespace), {"limit": PAGE}) for item in page.items]
            return "\n".join(sorted(rows, reverse=True)[:LISTED]) or f"{namespace} has no Investigations."

    def _incident(self, namespace: str | None, name: str) -> IncidentTools:
        """One is open at a time, as each holds its telemetry in memory."""
        if self._open is None or self._open[0] != (namespace, name):
            self.close()
            opening = open_incident(f"inv/{name}", self._settings, Spec(), namespace=namespace, context=self._context)
            self._open = (namespace, name), IncidentTools(self._closing.enter_context(opening))
        return self._open[1]

    def close(self) -> None:
        self._open = None
        self._closing.close()


def _of_any_investigation(action: type[Action]) -> type[Action]:
    return create_model(action.__name__, __base__=(action, Named), __doc__=action.__doc__)


def _row(item: dict[str, Any]) -> str:
    metadata, status = item["metadata"], item.get("status", {})
    verdict = status.get("answer") or status.get("phase") or "Pending"
    return "\t".join(
        [metadata["creationTimestamp"], metadata["name"], item.get("spec", {}).get("service", ""), verdict]
    )


def _told(investigation: Investigation) -> str:
    """A failed check, and the account of why a suspect fell, hold values that a proposer must not learn."""
    whole = investigation.wire()
    status = {name: value for name, value in whole.get("status", {}).items() if name != "work"}
    status["suspects"] = [
        suspect.model_dump(include={"kind", "name", "fault"}) for suspect in investigation.status.suspects
    ]
    return json.dumps({"spec": whole.get("spec", {}), "status": status}, ensure_ascii=False)
