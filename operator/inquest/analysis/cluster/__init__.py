"""Kubernetes state, explained: findings, changes and the call edges that configuration implies."""

from inquest.analysis.findings import Change, Complaint, Finding
from inquest.evidence.tables import Evidence


class Cluster:
    """One snapshot of a namespace, parsed once."""

    def __init__(self, state: Evidence, namespace: str) -> None:
        self.taken: float | None = None
        """When the snapshot was read. None if there is none."""
        self.services: frozenset[str] = frozenset()
        """Every workload and Service, under the name that people call it."""
        self.nodes: dict[str, frozenset[str]] = {}
        """The services with a pod on each node."""

    def resolve(self, address: str) -> str | None:
        """The service behind a host name, an address, a pod's name or a workload's name."""
        return None

    def edges(self) -> set[tuple[str, str]]:
        """Caller and callee, from addresses in env values and arguments."""
        return set()

    def changes(self) -> list[Change]:
        return []

    def complaints(self, telemetry: Evidence) -> list[Complaint]:
        """Works without a snapshot too, by the names in the telemetry."""
        return []

    def findings(self, telemetry: Evidence) -> list[Finding]:
        """Best first. Logs explain crashes and tie a mechanism to its callers' complaints."""
        return []
