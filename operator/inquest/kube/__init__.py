"""Kubernetes state, explained: findings, changes and the call edges that configuration implies."""

from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence.tables import Evidence
from inquest.kube.addresses import Directory
from inquest.kube.changes import read_changes
from inquest.kube.checks import CHECKS, POD_CHECKS
from inquest.kube.complaints import read_complaints
from inquest.kube.findings import Change, Complaint, Finding
from inquest.kube.pods import pod_findings
from inquest.kube.ranking import rank
from inquest.kube.snapshot import Snapshot
from inquest.kube.survey import Survey


class Cluster:
    """One snapshot of a namespace, parsed once."""

    def __init__(self, state: Evidence, namespace: str) -> None:
        self._snapshot = snapshot = Snapshot(state, namespace)
        self._directory = Directory(snapshot)
        self._read: tuple[pa.Table, list[Complaint]] | None = None
        self.taken: float | None = snapshot.taken
        """When the snapshot was read. None if there is none."""
        self.services = frozenset({*snapshot.named, *map(snapshot.called, snapshot.all("Service"))})
        """Every workload and Service, under the name that people call it."""
        hosted: dict[str, set[str]] = {name: set() for name in snapshot.all("Node")}
        for pod in snapshot.pods.values():
            if pod.node and pod.active:
                hosted.setdefault(pod.node, set()).add(pod.workload.service)
        self.nodes = {node: frozenset(services) for node, services in hosted.items()}
        """The services with a pod on each node."""

    def resolve(self, address: str) -> str | None:
        """The service behind a host name, an address, a pod's name or a workload's name."""
        return self._directory.resolve(address)

    def edges(self) -> set[tuple[str, str]]:
        """Caller and callee, from addresses in env values and arguments."""
        pairs = {(address.workload.service, self.resolve(address.host)) for address in self._directory.configured}
        return {(caller, callee) for caller, callee in pairs if callee and callee != caller}

    def changes(self) -> list[Change]:
        """Oldest first."""
        return read_changes(self._snapshot)

    def complaints(self, telemetry: Evidence) -> list[Complaint]:
        """Works without a snapshot too, by the names in the telemetry."""
        if self._read is None or self._read[0] is not telemetry.logs:
            columns = [table["service"] for table in (telemetry.logs, telemetry.spans, telemetry.metrics)]
            known = {name for column in (*columns, telemetry.calls["callee"]) for name in pc.unique(column).to_pylist()}
            self._read = telemetry.logs, read_complaints(telemetry.logs, self._directory, known)
        return self._read[1]

    def findings(self, telemetry: Evidence) -> list[Finding]:
        """Best first. Logs explain crashes and tie a mechanism to its callers' complaints."""
        if self.taken is None:
            return []
        survey = Survey(self._snapshot, self._directory, telemetry, self.complaints(telemetry))
        return rank(survey, chain(pod_findings(survey, POD_CHECKS), *(check(survey) for check in CHECKS)))
