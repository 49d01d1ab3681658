"""What Inquest can see of a namespace, found by reading it just as a run would.

A source that is not set, or a service that sends no telemetry, passes with advice: both are normal.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from inquest.errors import SourceError
from inquest.evidence.redaction import ObjectRedactor
from inquest.evidence.tables import Evidence, Table, Window
from inquest.sources import objects
from inquest.sources.feeds import AnyFeed, RequestFeed
from inquest.sources.kubernetes import Gone
from inquest.sources.live import Backends, LiveSource
from inquest.sources.origins import Subject
from inquest.sources.scope import MAX_FOCUS

RECENT = 600.0  # Seconds of telemetry that are read.
MOST_NAMES = 20


class DoctorCheck(NamedTuple):
    subject: str
    ok: bool
    message: str
    fix: str | None = None


def examine(backends: Backends, namespace: str) -> list[DoctorCheck]:
    source = backends.source(namespace)
    checks = list(_kubernetes(backends, source))
    services = sorted(source.scopes[0].names.services)
    evidence = source.read(Window(source.now() - RECENT, source.now()))
    owners = source.metrics.origins.owners() if source.metrics else {}
    # A data store or a queue serves no requests of its own. Its exporter and its clients speak for it.
    stores = {
        each.name
        for each, feed in owners.items()
        if not isinstance(feed, RequestFeed) and feed.exporter.about == "server"
    }

    def store(subject: str, table: Table, instrument: str) -> None:
        gaps = [gap for gap in evidence.gaps if gap.table == table]
        tolerable = table == "logs" or any(isinstance(feed, RequestFeed) for feed in owners.values())
        checks.extend(_failure(subject, gap.message)._replace(ok=gap.unset and tolerable) for gap in gaps)
        if not gaps or len(evidence.table(table)):
            asked = services if table == "metrics" else services[:MAX_FOCUS]
            asked = [service for service in asked if table == "logs" or service not in stores]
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
    return [*checks, *_services(evidence, owners, services)]


def _services(
    evidence: Evidence, owners: Mapping[Subject, AnyFeed], services: Collection[str]
) -> Iterator[DoctorCheck]:
    """What was read of each service, and of each outside host that one calls."""
    read: defaultdict[str, list[str]] = defaultdict(list)
    metrics: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for subject, feed in owners.items():
        if not subject.peer:
            metrics[subject.name, feed.name].append(subject.metric)
    for (name, feed_name), names in metrics.items():
        read[name].append(f"{feed_name} ({', '.join(names)})")
    for name, routes in _grouped(evidence.metrics, "service", "route").items():
        read[name].append(f"routes: {len(routes)}")
    queues = evidence.metrics.filter(pc.equal(evidence.metrics["metric"], "queue_length"))
    for name, labels in _grouped(queues, "service", "labels").items():
        if named := {orjson.loads(each).get("queue") for each in labels} - {None}:
            read[name].append(f"queues: {_some(named)}")
    for table, unit in ((evidence.spans, "spans"), (evidence.logs, "log records")):
        for each in pc.value_counts(table["service"].drop_null()).to_pylist():
            read[each["values"]].append(f"{unit}: {each['counts']}")
    for table, what in ((evidence.metrics, "metrics"), (evidence.spans, "spans")):
        for name, callers in _grouped(table, "peer", "service").items():
            read[name].append(f"client {what} of {_some(callers)}")
    for name in sorted({*services, *read}):
        if read[name]:
            yield DoctorCheck(name, True, f"{'; '.join(read[name])}.")
        else:
            yield DoctorCheck(
                name, True, "Kubernetes objects only.", "If it runs, have Prometheus scrape it or its exporter."
            )


def _grouped(table: pa.Table, key: str, value: str) -> dict[str, list[str]]:
    groups = table.select([key, value]).drop_null().group_by(key).aggregate([(value, "distinct")])
    return dict(zip(groups[key].to_pylist(), groups[f"{value}_distinct"].to_pylist(), strict=True))


def _kubernetes(backends: Backends, source: LiveSource) -> Iterator[DoctorCheck]:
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
        rows = rows.filter(pc.and_(pc.equal(rows["metric"], "requests"), rows["peer"].is_null()))
    seen = set(rows["service"].drop_null().unique().to_pylist())
    message = f"{what} in the last {RECENT / 60:g} minutes from {_some(seen) or 'no service'}."
    if not (unseen := set(services) - seen):
        return DoctorCheck(subject, True, message)
    fix = f"If they have traffic, {instrument}. If they go by other names, map those under aliases."
    return DoctorCheck(subject, bool(seen) or table == "logs", f"{message} Invisible: {_some(unseen)}.", fix)


def _failure(subject: str, problem: str) -> DoctorCheck:
    """A gap's last sentence says how to fix it."""
    parts = re.fullmatch(r"(.*\.) ((?:Add|Check|Grant|Lower|Raise|Set) .*)", problem)
    return DoctorCheck(subject, False, *(parts.groups() if parts else [problem]))


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
    return ", ".join(sorted(names)[:MOST_NAMES]) + more
