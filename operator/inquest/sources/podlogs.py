"""Logs from the kubelets, where there is no Loki: those of the current container, and of the previous one.

The API reads from a given time up to a number of bytes, and has no end time. So a window is read from its start, and
if the bytes run out before its end, from the start of each later slice too. A run that ended in the window is also
read from its end, where it says why.
"""

import math
import re
import shlex
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from inquest.errors import SourceError
from inquest.evidence.redaction import ObjectRedactor
from inquest.evidence.source import Citation
from inquest.evidence.tables import Coverage, Evidence, Gap, Window, iso
from inquest.sources import objects
from inquest.sources.cache import Cache
from inquest.sources.kubernetes import Gone, Kubernetes
from inquest.sources.logstores import Stream, budget, literals, logs
from inquest.sources.sampling import slices
from inquest.sources.scope import Container, Scope, escape, locate, wanted
from inquest.sources.snapshot import SHARED_ROWS_A_SECOND, containers_of

MAX_RUNS = 8  # Of one service: the unhealthy first, and of those the latest.
LAST_LINES = 200  # Of a run that ended. Enough for a chained stack trace and the shutdown after it.
LINE_BYTES = 250  # A usual line with its timestamp, to turn a budget of lines into one of bytes.
SHORT_LINE_BYTES = 30  # A timestamp alone.
HUGE_LINE_BYTES = 1 << 21  # To get past one line that is longer than the whole budget.
START_UP = 60.0  # Seconds within which a container writes its first line.
_POD = next(kind for kind in objects.NAMESPACED if kind.name == "Pod")._replace(
    # Only its containers' runs are needed, and redacting the rest would take most of the time.
    trim=lambda pod: {"metadata": {"name": pod["metadata"]["name"]}, "status": pod.get("status", {})}
)
_LINE = re.compile(r"^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)) (.*)\n", re.MULTILINE)


class Run(NamedTuple):
    """One run of a container."""

    container: Container
    previous: bool
    life: Window
    """Its end is infinite while it runs."""


class Sample(NamedTuple):
    streams: list[Stream]
    complete: bool
    since: float
    """When the log begins, if the kubelet has rotated it within the window or after."""


class PodLogs:
    def __init__(self, kubernetes: Kubernetes) -> None:
        self._kubernetes, self.client = kubernetes, kubernetes.kubelets
        self._listed: Cache[tuple[list[Container], Gap | None]] = Cache(
            lambda found: len(found[0]) / SHARED_ROWS_A_SECOND
        )

    def read(self, scopes: Sequence[Scope], scope: Scope, window: Window, focus: Collection[str] | None) -> Evidence:
        window, asked = Window(window.start, min(window.end, time.time())), wanted(scopes, focus)
        if not (window.seconds and scope.names.services and any(there is scope for there, _ in asked)):
            return Evidence()
        listed, unlisted = self._containers(scope)
        containers: defaultdict[str, list[Container]] = defaultdict(list)
        for container in listed:
            containers[scope.names.pod(container.pod)].append(container)
        runs = {name: _runs(containers[name], window) for there, name in asked if there is scope and name in containers}
        chosen = [(service, run) for service, own in runs.items() for run in own[:MAX_RUNS]]

        def fetch(job: tuple[str, Run]) -> Sample:
            size = budget(len(runs)) * LINE_BYTES // min(len(runs[job[0]]), MAX_RUNS)
            return _sample(self._kubernetes, scope, *job, window, size)

        # A pod that was deleted since the run's first snapshot took its lines with it.
        gone = {each.pod for each in scope.containers} - {each.pod for each in listed}
        sampled = {name for name, own in runs.items() if len(own) > MAX_RUNS or unlisted}
        sampled |= set(map(scope.names.pod, gone))
        streams: list[Stream] = []
        errors: list[SourceError] = []
        rotated: dict[Container, float] = {}
        answered = {service for service, own in runs.items() if not own}
        for (service, run), result in zip(chosen, self.client.each(fetch, chosen), strict=True):
            if isinstance(result, SourceError):
                sampled.add(service)
                errors += [] if isinstance(result, Gone) else [result]
            else:
                streams += result.streams
                answered.add(service)
                rotated |= {run.container: result.since} if result.since else {}
                sampled |= set() if result.complete else {service}

        groups: defaultdict[tuple[Window, bool], list[str]] = defaultdict(list)
        for service in sorted(answered):
            # The kubelet has nothing from before its containers started, and nothing of the pods that they replaced.
            begins = {each: rotated.get(each, each.started) for each in containers[service]}
            some = min(begins.values())
            whole = max([some, *(at for each, at in begins.items() if each.lost_runs or each in rotated)])
            for part, cut in ((Window(some, whole), True), (Window(whole, window.end), service in sampled)):
                groups[part.overlap(window), cut].append(scope.qualify(service))
        coverage = [
            Coverage("logs", "pod logs", w, tuple(names), cut) for (w, cut), names in groups.items() if w.seconds
        ]
        gaps = [Gap("logs", f"Some pods' logs cannot be read. {error}") for error in errors[:1]]
        gaps += [Gap("logs", unlisted.message)] if unlisted else []
        return logs(streams).during(window) + Evidence(coverage=tuple(coverage), gaps=tuple(gaps))

    def cite(self, scopes: Sequence[Scope], subject: str, template: str, window: Window) -> Citation:
        scope, service = locate(scopes, subject)
        own = [each for each in self._containers(scope)[0] if service in (each.pod, scope.names.pod(each.pod))]
        targets = [
            [run.container.pod, "-c", run.container.name, *(["--previous"] if run.previous else [])]
            for run in _runs(own, window)[:MAX_RUNS]
        ]
        commands = [
            shlex.join(["kubectl", "logs", "-n", scope.namespace, *target, f"--since-time={iso(window.start)}"])
            for target in targets or [[f"service/{service}"]]
        ]
        command = f"({'; '.join(commands)})" if commands[1:] else commands[0]
        if texts := literals(template):
            grep = ["-E", "--", ".*".join(map(escape, texts))] if texts[1:] else ["-F", "--", texts[0]]
            command += f" | grep {shlex.join(grep)}"
        return Citation(command)

    def _containers(self, scope: Scope) -> tuple[list[Container], Gap | None]:
        """Those of this moment, since pods come and restart during a run, or else why they cannot be listed."""

        def load() -> tuple[list[Container], Gap | None]:
            pods, gap = self._kubernetes.list(_POD, scope.namespace, ObjectRedactor())
            return [each for body in pods["body"].to_pylist() for each in containers_of(orjson.loads(body))], gap

        listed, gap = self._listed.get(scope.namespace, load)
        return list(scope.containers) if gap else listed, gap


def _runs(containers: Sequence[Container], window: Window) -> list[Run]:
    """The runs that may have written in the window. Kubernetes gives their times in whole seconds."""
    runs = []
    for each in containers:
        end = math.inf if each.ended is None else each.ended + 1
        runs.append(Run(each, False, Window((each.restarted or each.started) - 1, end)))
        if each.restarted is not None:
            runs.append(Run(each, True, Window(each.started - 1, each.restarted + 1)))
    inside = [run for run in runs if run.life.overlap(window).seconds]
    return sorted(inside, key=lambda run: (run.container.healthy, -run.life.end))


def parse_lines(body: bytes) -> tuple[pa.Array, list[str]]:
    """The times in nanoseconds, and the texts. A last line that the limit cut short is left out."""
    found = _LINE.findall(body.decode(errors="replace"))
    times = pa.array([stamp for stamp, _ in found], pa.string()).cast(pa.timestamp("ns", "UTC")).cast(pa.int64())
    return times, [line for _, line in found]


def _sample(kubernetes: Kubernetes, scope: Scope, service: str, run: Run, window: Window, size: int) -> Sample:
    pod, name = run.container.pod, run.container.name
    params = {"container": name, "previous": run.previous, "timestamps": True}
    parts = slices(Window(max(window.start, run.life.start), min(window.end, run.life.end)))
    streams: list[Stream] = []
    complete, reached, since = True, 0.0, 0.0

    def keep(times: pa.Array, lines: list[str], after: float, most: int) -> bool:
        """Whether there was room for all. The API counts in whole seconds, so some may have been read already."""
        skip: int = pc.sum(pc.less_equal(times, round(after * 1e6) * 1000 + 999), min_count=0).as_py()
        new = slice(skip, skip + most)
        streams.append(Stream(scope.namespace, scope.qualify(service), pod, times[new], lines[new], name))
        return len(lines) <= skip + most

    for index, part in enumerate(parts):
        if reached > part.end:
            continue
        start, limit = max(part.start, reached), size // (len(parts) - index)
        # A flood can fill the answer with lines of the second before the start.
        for most in (limit, HUGE_LINE_BYTES):
            body = kubernetes.log(scope.namespace, pod, {**params, "sinceTime": iso(start), "limitBytes": most})
            times, lines = parse_lines(body)
            if (lines and times[-1].as_py() / 1e9 > start) or len(body) < most:
                break
        if not index and lines and len(body) >= most and (first := times[0].as_py() / 1e9) > start + 1:
            # Nothing and then a flood. If the log's very first line is that one too, the flood rotated it.
            head, _ = parse_lines(kubernetes.log(scope.namespace, pod, {**params, "limitBytes": most}))
            since = first if head[:1] == times[:1] and first > run.life.start + START_UP else 0.0
        if keep(times, lines, start, max(limit // SHORT_LINE_BYTES, 1)) and len(body) < most:
            return Sample(streams, complete, since)
        reached = streams[-1].times[-1].as_py() // 1000 / 1e6 if streams[-1].lines else reached
        complete &= reached > part.end
        size -= min(len(body), limit)
    if reached < run.life.end <= window.end + 1:
        body = kubernetes.log(scope.namespace, pod, {**params, "tailLines": LAST_LINES, "limitBytes": HUGE_LINE_BYTES})
        keep(*parse_lines(body), reached, LAST_LINES)
    return Sample(streams, complete, since)
