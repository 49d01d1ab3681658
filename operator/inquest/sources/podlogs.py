"""Logs from the kubelets, where there is no Loki: those of the current container, and of the previous one.

The API reads from a given time up to a number of bytes, and has no end time. So a window is read from its start, and
if the bytes run out before its end, from the start of each later slice too.
"""

import re
import shlex
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from inquest.errors import SourceError
from inquest.evidence.source import Citation
from inquest.evidence.tables import Coverage, Evidence, Gap, Window, iso
from inquest.sources.kubernetes import Gone, Kubernetes
from inquest.sources.lines import Stream, budget, logs
from inquest.sources.sampling import slices
from inquest.sources.scope import Container, Scope, locate, wanted

MAX_CONTAINERS = 6  # Of one service, the ailing first.
LINE_BYTES = 250  # A usual line with its timestamp, to turn a budget of lines into one of bytes.
HUGE_LINE_BYTES = 1 << 21  # To get past one line that is longer than the whole budget.
START_UP = 60.0  # Seconds within which a container writes its first line.
_LINE = re.compile(r"^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)) (.*)\n", re.MULTILINE)


class Run(NamedTuple):
    """One run of a container."""

    service: str
    container: Container
    previous: bool


class Sample(NamedTuple):
    streams: list[Stream]
    complete: bool
    since: float
    """When the log begins, if the kubelet has rotated it within the window or after."""


def read(
    kubernetes: Kubernetes, scopes: Sequence[Scope], scope: Scope, window: Window, focus: Collection[str] | None
) -> Evidence:
    window = Window(window.start, min(window.end, time.time()))
    asked = wanted(scopes, focus)
    containers: defaultdict[str, list[Container]] = defaultdict(list)
    for container in sorted(scope.containers, key=lambda container: container.healthy):
        containers[scope.names.pod(container.pod)].append(container)
    services = [name for there, name in asked if there is scope and name in containers and window.seconds]
    runs = [
        Run(service, container, previous)
        for service in services
        for container in containers[service][:MAX_CONTAINERS]
        for previous in ([False, True] if (container.restarted or 0) + 1 > window.start else [False])
    ]

    def fetch(run: Run) -> Sample:
        size = budget(len(asked)) * LINE_BYTES // min(len(containers[run.service]), MAX_CONTAINERS)
        return _sample(kubernetes, scope, run, window, size)

    streams: list[Stream] = []
    sampled = {service for service in services if len(containers[service]) > MAX_CONTAINERS}
    answered: dict[str, float] = {}
    errors: list[SourceError] = []
    for run, result in zip(runs, kubernetes.kubelets.each(fetch, runs), strict=True):
        if isinstance(result, SourceError):
            sampled.add(run.service)
            errors += [] if isinstance(result, Gone) else [result]
        else:
            streams += result.streams
            answered[run.service] = max(answered.get(run.service, window.start), result.since)
            sampled |= set() if result.complete else {run.service}

    # The kubelet has nothing from before its containers started, and nothing of the pods that they replaced.
    groups: defaultdict[tuple[Window, bool], list[str]] = defaultdict(list)
    for service in sorted(answered):
        start = max(answered[service], min(container.started for container in containers[service]))
        groups[Window(start, window.end), service in sampled].append(scope.qualify(service))
    coverage = [Coverage("logs", "pod logs", w, tuple(names), part) for (w, part), names in groups.items() if w.seconds]
    gaps = [Gap("logs", f"Some pods' logs cannot be read. {error}") for error in errors[:1]]
    return logs(streams).during(window) + Evidence(coverage=tuple(coverage), gaps=tuple(gaps))


def cite(scopes: Sequence[Scope], subject: str, text: str, window: Window) -> Citation:
    scope, service = locate(scopes, subject)
    own = [each for each in scope.containers if service in (each.pod, scope.names.pod(each.pod))]
    first = min(own, key=lambda container: container.healthy, default=None)
    target = [first.pod, "-c", first.name] if first else [f"service/{service}"]
    previous = ["--previous"] if first and (first.restarted or 0) > window.end else []
    command = ["kubectl", "logs", "-n", scope.namespace, *target, *previous, f"--since-time={iso(window.start)}"]
    return Citation(shlex.join(command) + (f" | {shlex.join(['grep', '-F', '--', text])}" if text else ""))


def parse_lines(body: bytes) -> tuple[pa.Array, list[str]]:
    """The times in nanoseconds, and the texts. A last line that the limit cut short is left out."""
    found = _LINE.findall(body.decode(errors="replace"))
    times = pa.array([stamp for stamp, _ in found], pa.string()).cast(pa.timestamp("ns", "UTC")).cast(pa.int64())
    return times, [line for _, line in found]


def _sample(kubernetes: Kubernetes, scope: Scope, run: Run, window: Window, size: int) -> Sample:
    pod, parts = run.container.pod, slices(window)
    params = {"container": run.container.name, "previous": run.previous, "timestamps": True}
    streams, complete, reached, since = [], True, 0.0, 0.0
    for index, part in enumerate(parts):
        if reached > part.end:
            continue
        start, limit = max(part.start, reached), size // (len(parts) - index)
        for most in (limit, HUGE_LINE_BYTES):
            body = kubernetes.log(scope.namespace, pod, {**params, "sinceTime": iso(start), "limitBytes": most})
            times, lines = parse_lines(body)
            if lines or len(body) < most:
                break
        if not index and lines and len(body) >= most and (first := times[0].as_py() / 1e9) > start + 1:
            # Nothing and then a flood. If the log's very first line is that one too, the flood rotated it.
            head, _ = parse_lines(kubernetes.log(scope.namespace, pod, {**params, "limitBytes": most}))
            since = first if head[:1] == times[:1] and first > run.container.started + START_UP else 0.0
        # The API counts in whole seconds, so the first lines may have been read already.
        skip = pc.sum(pc.less_equal(times, round(start * 1e6) * 1000 + 999), min_count=0).as_py()
        keep = slice(skip, skip + max(size // 20, 1))
        streams.append(Stream(scope.namespace, scope.qualify(run.service), pod, times[keep], lines[keep]))
        if len(body) < most and len(lines) <= keep.stop:
            break
        reached = max(reached, times[: keep.stop][-1].as_py() // 1000 / 1e6 if lines else 0)
        complete &= reached > part.end
        size -= min(len(body), limit)
    return Sample(streams, complete, since)
