"""Alerts about a measure, such as a volume that fills up. A metric answers them, or a gap says which one is missing."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence.tables import Evidence, Gap
from inquest.faults import Fault
from inquest.kube.context import HARM, Context
from inquest.kube.findings import Finding
from inquest.kube.objects import dig, kubectl, listed
from inquest.kube.pods import finding_about
from inquest.kube.question import Question
from inquest.kube.snapshot import containers
from inquest.kube.steps import edit, fix
from inquest.resource.hypothesis import Kind

CURRENT = 300.0
"""A series with no sample for this long has ended, as in Prometheus."""


class Measure(NamedTuple):
    alerts: str
    """A pattern for the names of the alerts that ask about it."""
    metric: str
    level: float
    """From here on it bears the alert out. The stock rules fire at this level or above."""
    statement: str
    source: str


_VOLUME, _NODE = "the kubelet's kubelet_volume_stats_*", "node-exporter's"
CLAIM_MEASURES = (
    Measure("Inodes", "inodes_of_limit", 0.85, "uses {:.0%} of its inodes", _VOLUME),
    Measure("", "volume_of_limit", 0.85, "is {:.0%} full", _VOLUME),
)
NODE_MEASURES = (
    Measure(
        "Filesystem.*Files", "inodes_of_limit", 0.6, "uses {:.0%} of a disk's inodes", f"{_NODE} node_filesystem_*"
    ),
    Measure("Filesystem", "disk_of_limit", 0.6, "has a disk that is {:.0%} full", f"{_NODE} node_filesystem_*"),
    Measure("MemoryHigh", "memory_of_limit", 0.9, "uses {:.0%} of its memory", f"{_NODE} node_memory_*"),
    Measure("PagesFaults", "memory_pressure", 0.1, "waits for memory {:.0%} of the time", f"{_NODE} node_pressure_*"),
    Measure("CPUHigh|SystemSat", "cpu_of_limit", 0.9, "uses {:.0%} of its CPU", f"{_NODE} node_cpu_seconds_total"),
    Measure("DiskIO", "disk_busy", 0.8, "has a disk that is busy {:.0%} of the time", f"{_NODE} node_disk_io_time_*"),
    Measure("Conntrack", "conntrack_of_limit", 0.75, "uses {:.0%} of its conntrack table", f"{_NODE} node_nf_*"),
    Measure(
        "FileDescriptor", "open_files_of_limit", 0.7, "uses {:.0%} of its file descriptors", f"{_NODE} node_filefd_*"
    ),
)
THROTTLING = Measure(
    "Throttl", "cpu_throttled", 0.25, "is throttled in {:.0%} of its CPU periods", "cAdvisor's container_cpu_cfs_*"
)
SCRAPES = Measure("TargetDown", "target_up", 1, "cannot be scraped by Prometheus", "the metric up")
_NODE_STATE = "NotReady|Unreachable|Pressure|Flapping|Eviction|TooManyPods"
"""The alerts that a node's own conditions and Events answer."""


def asked_measures(context: Context) -> Iterator[Finding]:
    question = context.question
    if not (measure := _measure(question)) or not question.subject:
        return
    rows = _rows(context.telemetry, question, measure)
    values = pc.subtract(1, rows["value"]) if measure is SCRAPES else rows["value"]
    worst: dict[int, float] = {}
    for time, value in zip(rows["time"].cast(pa.int64()).to_pylist(), values.to_pylist(), strict=True):
        worst[time] = max(value, worst.get(time, value))
    if not worst or worst[last := max(worst)] < measure.level or context.now - last / 1e6 > CURRENT:
        return
    calm = max((time for time, value in worst.items() if value < measure.level), default=0)
    since = min(time for time in worst if time > calm) / 1e6
    yield _finding(context, measure, measure.statement.format(worst[last]), since)


def missing_measures(question: Question, telemetry: Evidence) -> Iterator[Gap]:
    asked, alert = question.spec.subject, question.spec.alert
    what = f"{asked.kind} {asked.name}" if asked else question.subject
    if measure := _measure(question):
        if not len(_rows(telemetry, question, measure)):
            unset = any(gap.table == "metrics" and gap.unset for gap in telemetry.gaps)
            remedy = "Set prometheus.url." if unset else "Check that Prometheus scrapes them."
            yield Gap("metrics", f"To answer for {what}, Inquest needs {measure.source} from Prometheus. {remedy}")
    elif alert and question.names("Node") and not re.search(_NODE_STATE, alert):
        step = kubectl("debug", f"node/{question.subject}", "-it", "--image=busybox")
        yield Gap("metrics", f"Inquest does not read what {alert} measures on {what}. Look on the node: {step}")
    elif alert and re.search("Overcommit|TooManyPods", alert):
        needs = f"{alert} is about the pods of all namespaces, and an Investigation reads only its own."
        yield Gap("objects", f"{needs} See: {kubectl('describe', 'nodes')}", "subject")


def _measure(question: Question) -> Measure | None:
    measures: tuple[Measure, ...] = (THROTTLING, SCRAPES) if question.subject else ()
    if question.names("PersistentVolumeClaim") or question.names("Node"):
        measures = NODE_MEASURES if question.names("Node") else CLAIM_MEASURES
    return next((measure for measure in measures if question.mentions(measure.alerts)), None)


def _rows(telemetry: Evidence, question: Question, measure: Measure) -> pa.Table:
    rows, asked = telemetry.metrics, question.spec.subject
    rows = rows.filter(pc.and_(pc.equal(rows["metric"], measure.metric), pc.is_valid(rows["time"])))
    if question.names("Node"):
        return rows.filter(pc.and_(pc.equal(rows["node"], question.subject), pc.is_null(rows["service"])))
    own = pc.equal(rows["service"], question.subject)
    if asked and asked.kind == "PersistentVolumeClaim":
        own = pc.coalesce(pc.match_substring(rows["labels"], f'"{asked.name}"'), own)
    return rows.filter(own)


def _finding(context: Context, measure: Measure, text: str, since: float) -> Finding:
    name, asked = context.question.subject or "", context.question.spec.subject
    workload = next(iter(context.snapshot.named.get(name, ())), None)
    query = context.kubectl("describe", workload.ref if workload else f"service/{name}")
    if measure in NODE_MEASURES:
        query, fault = kubectl("describe", "node", name), Fault.NODE_PRESSURE
        step = f"Keep new pods off it, then find what uses so much: {kubectl('cordon', name)}"
        return replace(finding_about(name, fault, f"Node {name} {text}", query, HARM, since, [step]), kind=Kind.NODE)
    if asked and measure in CLAIM_MEASURES:
        claim = context.all("PersistentVolumeClaim").get(asked.name, {})
        size, user = dig(claim, "status", "capacity", "storage"), f" of {workload}" if workload else ""
        storage_class = context.all("StorageClass").get(dig(claim, "spec", "storageClassName") or "")
        steps = ["Delete the data that is no longer needed."]
        if storage_class is None or storage_class.get("allowVolumeExpansion"):
            steps.insert(0, fix(claim, "Raise the claim's size", context.kubectl("edit", "pvc", asked.name)))
        statement = f"the volume of claim {asked.name}{user} {text}" + (f"; its size is {size}" if size else "")
        query = context.kubectl("describe", "pvc", asked.name)
        return finding_about(name, Fault.DISK_FULL, statement, query, HARM, since, steps)
    if measure is SCRAPES:
        step = "Read the scrape's error on Prometheus's Targets page: it names the port, path or certificate."
        return finding_about(name, Fault.UNREACHABLE, f"{workload or name} {text}", query, HARM - 0.05, since, [step])
    limits = [dig(c, "resources", "limits", "cpu") for c in containers(workload.spec if workload else {})]
    statement = f"{workload or name} {text}" + (f", at a CPU limit of {listed(filter(None, limits))}" * any(limits))
    steps = [edit(context.snapshot, workload, "Raise or remove the CPU limit")] if workload else []
    return finding_about(name, Fault.CPU_THROTTLED, statement, query, HARM, since, steps)
