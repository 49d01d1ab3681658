"""What Inquest can see of a namespace, found by reading it just as a run would.

A source that is not set, or a service that sends no telemetry, passes with advice: both are normal.
"""

import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

from inquest.errors import SourceError
from inquest.evidence.redaction import ObjectRedactor
from inquest.evidence.tables import Evidence, Table, Window
from inquest.sources import objects
from inquest.sources.kubernetes import Gone
from inquest.sources.scope import MAX_FOCUS

if TYPE_CHECKING:
    from inquest.sources.live import Backends, LiveSource

RECENT = 600.0  # Seconds of telemetry that are read.
MOST_NAMES = 20


class DoctorCheck(NamedTuple):
    subject: str
    ok: bool
    message: str
    fix: str | None = None


def examine(backends: "Backends", source: "LiveSource") -> list[DoctorCheck]:
    checks = list(_kubernetes(backends, source))
    services = sorted(source.scopes[0].names.services)
    evidence = source.read(Window(source.now() - RECENT, source.now()))

    def store(subject: str, table: Table, instrument: str) -> None:
        gaps = [gap for gap in evidence.gaps if gap.table == table]
        checks.extend(_failure(subject, gap.message)._replace(ok=gap.unset and table == "logs") for gap in gaps)
        if not gaps or len(evidence.table(table)):
            asked = services if table == "metrics" else services[:MAX_FOCUS]
            checks.append(_visible(subject, evidence, table, asked, instrument))

    if source.metrics:
        if any(covered.table == "metrics" for covered in evidence.coverage):
            for feed in source.metrics.found(source.namespace).feeds:
                found = f"{feed.name}, every {feed.step} s, by {feed.label}: {', '.join(feed.metrics)}."
                checks.append(DoctorCheck("Prometheus", True, found))
        store("Prometheus", "metrics", "add their convention to prometheus.conventions")
    else:
        checks.append(DoctorCheck("Prometheus", True, "Not set, so no metrics are read.", "Set prometheus.url."))
    if backends.traces:
        store(backends.traces.client.name, "spans", "give their spans the attribute k8s.namespace.name")
    else:
        checks.append(DoctorCheck("Traces", True, "Not set, so no spans are read.", "Set jaeger.url or tempo.url."))
    if backends.loki:
        store("Loki", "logs", "label their streams with namespace and pod")
    elif backends.kubernetes:
        store("Pod logs", "logs", "set loki.url, which also has the lines of pods that are gone")
    return checks


def _kubernetes(backends: "Backends", source: "LiveSource") -> Iterator[DoctorCheck]:
    state, kubernetes = source.state(), backends.kubernetes
    problems = [gap.message for gap in state.gaps]
    if kubernetes and len(state.objects):
        names = source.scopes[0].names
        found = f"{len(names.nodes)} pods and {len(names.services)} services in {source.namespace}"
        yield DoctorCheck("Kubernetes", True, f"{found}: {_some(names.services)}." if names.services else f"{found}.")
        # A run needs these only now and then, so they are tried on purpose.
        for kind in (objects.VOLUME, objects.STORAGE_CLASS):
            problems += [gap.message for gap in [kubernetes.list(kind, "", ObjectRedactor()).gap] if gap]
        try:
            kubernetes.log(source.namespace, "inquest-doctor", {"tailLines": 1})
        except SourceError as error:
            problems += [] if isinstance(error, Gone) else [str(error)]
    yield from (_failure("Kubernetes", problem) for problem in dict.fromkeys(problems))


def _visible(subject: str, evidence: Evidence, table: Table, services: Collection[str], instrument: str) -> DoctorCheck:
    rows, what = evidence.table(table), {"metrics": "Request metrics", "spans": "Spans", "logs": "Lines"}[table]
    if table == "metrics":
        rows = rows.filter(rows["pod"].is_null())
    seen = set(rows["service"].drop_null().unique().to_pylist())
    message = f"{what} in the last {RECENT / 60:g} minutes from {_some(seen) or 'no service'}."
    if not (unseen := set(services) - seen):
        return DoctorCheck(subject, True, message)
    fix = f"If they have traffic, {instrument}. If they go by other names, map those under aliases."
    return DoctorCheck(subject, bool(seen) or table == "logs", f"{message} Invisible: {_some(unseen)}.", fix)


def _failure(subject: str, problem: str) -> DoctorCheck:
    """A gap's last sentence says what mends it."""
    parts = re.fullmatch(r"(.*\.) ((?:Add|Check|Grant|Lower|Raise|Set) .*)", problem)
    return DoctorCheck(subject, False, *(parts.groups() if parts else [problem]))


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
    return ", ".join(sorted(names)[:MOST_NAMES]) + more
