"""Kubernetes state, explained: findings, changes and the call edges that configuration implies."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence.tables import Evidence, Gap
from inquest.kube.addresses import Directory
from inquest.kube.changes import read_changes
from inquest.kube.checks import run_checks
from inquest.kube.checks.usage import missing_measures
from inquest.kube.complaints import read_complaints
from inquest.kube.context import Context
from inquest.kube.findings import Change, Complaint, Finding
from inquest.kube.question import Question
from inquest.kube.ranking import rank
from inquest.kube.repairs import read_repairs
from inquest.kube.revisions import revision_of
from inquest.kube.snapshot import Snapshot, Workload
from inquest.kube.subjects import resolve_subject, unknown_subject, with_subject
from inquest.resource.hypothesis import Kind
from inquest.resource.spec import Spec


class Cluster:
    """One snapshot of a namespace, parsed once."""

    def __init__(self, state: Evidence, namespace: str) -> None:
        self._snapshot = snapshot = Snapshot(state, namespace)
        self._directory = Directory(snapshot)
        self._read: tuple[pa.Table, list[Complaint]] | None = None
        self.taken: float | None = snapshot.taken
        """When the snapshot was read. None if there is none."""
        self.services = self._directory.elsewhere | {*snapshot.named, *map(snapshot.called, snapshot.all("Service"))}
        """Every workload and Service, under the name that people call it; `name.namespace` if it is elsewhere."""
        hosted: dict[str, set[str]] = {name: set() for name in snapshot.all("Node")}
        for pod in snapshot.pods.values():
            if pod.node and pod.active:
                hosted.setdefault(pod.node, set()).add(pod.workload.service)
        self.nodes = {node: frozenset(services) for node, services in hosted.items()}
        """The services with a pod on each node."""

    def resolve(self, address: str) -> str | None:
        """The service behind a host name, an address, a pod's name or a workload's name."""
        return self._directory.resolve(address)

    def subject(self, spec: Spec) -> str | None:
        """The service or node that the question is about. A name that matches nothing is returned as it is."""
        return resolve_subject(self._snapshot, self._directory, with_subject(self._snapshot, spec))

    def workload(self, name: str) -> str | None:
        """What kubectl calls the service's workload: `statefulset/db`, or `statefulset/db -n data` if it is linked."""
        if not (found := self.locate(name)):
            return None
        return found[1].ref + f" -n {found[0].namespace}" * (found[0] is not self._snapshot)

    def locate(self, name: str) -> tuple[Snapshot, Workload] | None:
        """The service's workload, with the snapshot of its namespace."""
        local, _, there = name.rpartition(".")
        if there in self._snapshot.linked and (found := self._snapshot.linked[there].named.get(local)):
            return self._snapshot.linked[there], found[0]
        found = self._snapshot.named.get(self.resolve(name) or name)
        return (self._snapshot, max(found, key=lambda workload: len(workload.pods))) if found else None

    def revision(self, pod: str) -> str | None:
        """The number of the revision that the pod runs, as `kubectl rollout history` shows it, or else its hash."""
        snapshots = (self._snapshot, *self._snapshot.linked.values())
        return next(filter(None, (revision_of(snapshot, pod) for snapshot in snapshots)), None)

    def edges(self) -> set[tuple[str, str]]:
        """Caller and callee, from addresses in the env values and arguments of workloads and Jobs."""
        pairs = {(address.workload.service, self.resolve(address.host)) for address in self._directory.configured}
        return {(caller, callee) for caller, callee in pairs if callee and callee != caller}

    def changes(self) -> list[Change]:
        """Oldest first."""
        found = read_changes(self._snapshot)
        for there, snapshot in self._snapshot.linked.items():
            found += [replace(c, services=_qualified(c.services, there)) for c in read_changes(snapshot)]
        return sorted(found, key=lambda change: change.time)

    def fixes(self) -> list[Change]:
        """All that can have ended an incident, oldest first."""
        return sorted([*self.changes(), *read_repairs(self._snapshot)], key=lambda change: change.time)

    def complaints(self, telemetry: Evidence) -> list[Complaint]:
        """Works without a snapshot too, by the names in the telemetry."""
        if self._read is None or self._read[0] is not telemetry.logs:
            columns = [table["service"] for table in (telemetry.logs, telemetry.spans, telemetry.metrics)]
            known = {name for column in (*columns, telemetry.calls["callee"]) for name in pc.unique(column).to_pylist()}
            callees = self._directory.callees(telemetry)
            self._read = telemetry.logs, read_complaints(telemetry.logs, self._directory, known, callees)
        return self._read[1]

    def findings(self, telemetry: Evidence, spec: Spec | None = None) -> list[Finding]:
        """Best first. Logs explain crashes and tie a mechanism to its callers' complaints."""
        if self.taken is None:
            return []
        complaints = self.complaints(telemetry)
        context = Context(self._snapshot, self._directory, telemetry, complaints, self._question(spec or Spec()))
        found = run_checks(context)
        for there, snapshot in self._snapshot.linked.items():
            if any(name.endswith(f".{there}") for name in context.callers):
                found += (f for f in _linked(snapshot, telemetry, complaints) if f.victims & context.callers.keys())
        return rank(context, found)

    def gaps(self, telemetry: Evidence, spec: Spec) -> list[Gap]:
        """What is missing to answer the question."""
        question = self._question(spec)
        unknown = unknown_subject(self._snapshot, self._directory, question.spec)
        return [*unknown, *missing_measures(question, telemetry)]

    def _question(self, spec: Spec) -> Question:
        spec = with_subject(self._snapshot, spec)
        return Question(spec, self.subject(spec))


def _linked(snapshot: Snapshot, telemetry: Evidence, complaints: list[Complaint]) -> list[Finding]:
    """The findings of a linked namespace, under the names that its services have from here."""
    there, suffix = snapshot.namespace, f".{snapshot.namespace}"
    logs = telemetry.logs.filter(pc.ends_with(telemetry.logs["service"], suffix))
    names = pc.utf8_slice_codeunits(logs["service"], 0, -len(suffix))
    logs = logs.set_column(logs.column_names.index("service"), "service", names)
    about = [replace(c, target=c.target.removesuffix(suffix)) for c in complaints if c.target.endswith(suffix)]
    found = run_checks(Context(snapshot, Directory(snapshot), Evidence(logs=logs), about, Question(Spec(), None)))
    return [
        replace(f, name=f.name + suffix * (f.kind is Kind.SERVICE), victims=_qualified(f.victims, there)) for f in found
    ]


def _qualified(services: frozenset[str], namespace: str) -> frozenset[str]:
    return frozenset(f"{service}.{namespace}" for service in services)
