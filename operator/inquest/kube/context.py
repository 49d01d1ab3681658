"""What every check is given: the snapshot, the logs and who calls whom. And the weights that checks choose from."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence.tables import TIME, Evidence, rows_where
from inquest.faults import Fault
from inquest.kube.addresses import Address, Directory
from inquest.kube.changes import config_edits, rollouts
from inquest.kube.complaints import LINE_LENGTH, client_error
from inquest.kube.findings import Change, ClientError, Complaint
from inquest.kube.lastlines import readable
from inquest.kube.objects import Json, quote, when
from inquest.kube.question import Question
from inquest.kube.snapshot import Event, Pod, Snapshot, Workload
from inquest.resource.hypothesis import Kind

SHARED = 0.97
"""An outage whose cause lies outside the workloads that it stops."""
OUTAGE = 0.9
"""A mechanism that leaves a service with nothing to serve from."""
LIKELY = 0.7
"""An outage that the objects make likely, and that nobody is seen to complain of."""
HARM = 0.6
"""A real fault that leaves some replicas serving."""
DOUBTFUL = 0.45
"""The most that can never be confirmed by state alone: an inference, or a symptom of something else."""
ODDITY = 0.15
"""Something that a healthy namespace may well have."""

RECENT = 900.0
"""Seconds within which a change, a restart or a repeating Event belongs to the present. Events repeat that slowly."""
LASTING = 90.0
"""Longer than an ordinary start, a restart or a node's missed heartbeats take to pass."""
ALERT_WAIT = 900.0
"""How long the stock alerts wait before they fire."""
LOG_LAG = 120.0
"""A message that has not been logged for this long, while the logs go on, has stopped."""
MIN_LINES = 3
"""Fewer lines are a hiccup."""
LAST_LINES = 400
"""Enough to reach the error above a Java stack trace."""


@dataclass(frozen=True)
class Problem:
    """Why one pod does not serve. Its workload's other pods decide how much that weighs."""

    fault: Fault
    statement: str
    evidence: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    since: float | None = None
    """If absent, since the pod was last ready, or created."""
    cap: float = 1.0
    """The most that it may weigh."""
    settling: bool = False
    culprit: tuple[Kind, str] | None = None
    """If absent, the pod's own service."""
    shared: tuple[Kind, str] | None = None
    """The culprit, should another service have the same problem with it."""
    query: str | None = None


@dataclass(frozen=True)
class Line:
    service: str
    time: float | None
    text: str


class Context:
    def __init__(
        self,
        snapshot: Snapshot,
        directory: Directory,
        telemetry: Evidence,
        complaints: list[Complaint],
        question: Question,
    ) -> None:
        self.snapshot, self.directory, self.now = snapshot, directory, snapshot.now
        self.all, self.kubectl = snapshot.all, snapshot.kubectl
        self.telemetry, self.question = telemetry, question
        newest = pc.max(telemetry.logs["time"])
        self._logs_end = min(newest.value / 1e6, self.now) if newest.is_valid else self.now
        self.complaints = [c for c in complaints if not c.answered and self.goes_on(c.caller, c.times)]
        """Only those about calls that get no answer, and that go on."""
        self.answered = [c for c in complaints if c.answered and self.goes_on(c.caller, c.times)]
        """Those about server errors."""
        self._about, self._by = defaultdict(list), defaultdict(list)
        for complaint in self.complaints:
            self._about[complaint.target].append(complaint)
            self._by[complaint.caller].append(complaint)
        self.addresses: dict[str, list[Address]] = defaultdict(list)
        """What each service is configured to call."""
        for address in directory.configured:
            self.addresses[address.workload.service].append(address)
        self.callees: dict[str, set[str]] = defaultdict(set, directory.callees(telemetry))
        for complaint in complaints:
            self.callees[complaint.caller].add(complaint.target)
        self.callers: dict[str, set[str]] = defaultdict(set)
        for caller, callees in self.callees.items():
            for callee in callees:
                self.callers[callee].add(caller)

    @cached_property
    def needed(self) -> set[str]:
        """The subject of the question, and all that it depends on."""
        found, fresh = set[str](), {self.question.subject or ""}
        while fresh:
            found |= fresh
            fresh = {callee for name in fresh for callee in self.callees.get(name, ())} - found
        return found

    def measured(self, service: str) -> bool:
        """Whether spans or metrics show how the service's requests fare."""
        spans, metrics = self.telemetry.spans, self.telemetry.metrics
        counted = metrics["service"].filter(pc.is_in(metrics["metric"], pa.array(["requests", "error_ratio"])))
        return any(pc.any(pc.equal(names, service)).as_py() for names in (spans["service"], counted))

    def matters(self, service: str) -> bool:
        """Whether the question is about the service, and its state and logs are all that there is to go by."""
        return self.question.about(service) and not self.measured(service)

    def about(self, *targets: str, errors: Iterable[ClientError] = ClientError) -> list[Complaint]:
        return [c for target in dict.fromkeys(targets) for c in self._about.get(target, ()) if c.error in errors]

    def missed(self, service: str) -> bool:
        """Whether calls to the service fail, by its callers' logs or spans."""
        return bool(self.about(service)) or self.unanswered(service)

    def unanswered(self, service: str) -> bool:
        """Whether spans show calls to the service that fail with no server side."""
        return service in self._failing

    def by(self, caller: str, *errors: ClientError) -> list[Complaint]:
        return [complaint for complaint in self._by.get(caller, ()) if not errors or complaint.error in errors]

    def goes_on(self, service: str, times: Iterable[float | None]) -> bool:
        """Whether the service still logs what it logged at these times. One that crashes does so only now and then."""
        pods = [pod for workload in self.snapshot.named.get(service, ()) for pod in workload.pods if pod.active]
        lag = LOG_LAG if all(pod.ready for pod in pods) else RECENT
        return max((time for time in times if time), default=self._logs_end) >= self._logs_end - lag

    def recent(self, time: float | None) -> bool:
        """Whether it can belong to this incident: an alert may have waited, and the run may come later still."""
        asked = self.question.spec.started_at
        return (
            time is not None and min(asked.timestamp() if asked else self.now, self.now) - time <= RECENT + ALERT_WAIT
        )

    def warnings(self, pod: Pod, *reasons: str) -> list[Event]:
        """The pod's warnings with these reasons, newest first."""
        return [e for e in reversed(self.snapshot.events("Pod", pod.obj)) if e.warning and e.reason in reasons]

    def rollout(self, workload: Workload, before: float | None) -> Change | None:
        """The workload's latest rollout, if a problem that began at `before` came soon after it."""
        last = rollouts(self.snapshot, workload)[-1:]
        return last[0] if last and before is not None and -5 <= before - last[0].time <= RECENT else None

    def trigger(self, workload: Workload, onset: float | None) -> Change | None:
        """The rollout that the problem followed, or else such an edit of one of the workload's ConfigMaps."""
        edits = config_edits(self.snapshot, workload) if onset else []
        return self.rollout(workload, onset) or next(
            (c for c in edits[::-1] if -5 <= (onset or 0) - c.time <= RECENT), None
        )

    def output(self, pod: Pod, state: Json) -> list[str]:
        """The last lines of one run of a container, from its state or else from the logs."""
        logged = [state["message"]] if state.get("message") else self._logged(pod, when(state, "startedAt"))
        return readable(logged)

    def _logged(self, pod: Pod, start: float | None) -> list[str]:
        """What the pod logged from `start` on. Lines that name no pod or no time count as its own."""
        logs = self._of_unhealthy
        own = pc.equal(logs["pod"], pod.name).fill_null(pc.equal(logs["service"], pod.workload.service))
        logs = logs.select(["time", "line", "exception"]).filter(own)
        if start is not None:
            logs = logs.filter(pc.greater(logs["time"], pa.scalar(round((start - 2) * 1e6), TIME)).fill_null(True))
        if not logs["time"].null_count:
            logs = logs.sort_by("time")
        lines = pc.coalesce(logs["exception"], logs["line"]).drop_null()
        return list(pc.utf8_slice_codeunits(lines.slice(max(len(lines) - LAST_LINES, 0)), 0, LINE_LENGTH).to_pylist())

    def share_of_log(self, service: str, times: Sequence[float | None], seconds: float) -> float:
        """The share that these lines have in the service's last seconds of log. Zero if they are only a few."""
        logs, start = self.telemetry.logs, self._logs_end - seconds
        late = pc.greater(logs["time"], pa.scalar(round(start * 1e6), TIME))
        total: int = pc.sum(pc.and_(pc.equal(logs["service"], service), late)).as_py() or 0
        count = sum((time or 0) > start for time in times)
        return count / max(total, count) if count >= MIN_LINES else 0.0

    def grep(self, pattern: str, most: int = 20_000, service: str | None = None) -> list[Line]:
        """The last lines that match, whatever their case."""
        logs = self.telemetry.logs.select(["time", "service", "line"])
        logs = rows_where(
            logs, pc.equal(logs["service"], service).fill_null(False) if service else logs["service"].is_valid()
        )
        logs = logs.filter(pc.match_substring_regex(logs["line"], pattern, ignore_case=True))
        logs = logs.slice(max(len(logs) - most, 0))
        names = {name: self.directory.resolve(name) or name for name in pc.unique(logs["service"]).to_pylist()}
        columns = logs["service"], logs["time"].cast(pa.int64()), pc.utf8_slice_codeunits(logs["line"], 0, LINE_LENGTH)
        rows = zip(*(column.to_pylist() for column in columns), strict=True)
        return [Line(names[service], time and time / 1e6, text) for service, time, text in rows]

    def still_logged(self, lines: list[Line], pattern: str) -> dict[str, list[Line]]:
        """The lines that match, for each service that goes on logging such."""
        said, wording = defaultdict(list), re.compile(pattern, re.I)
        for line in lines:
            if wording.search(line.text):
                said[line.service].append(line)
        return {name: _last_run(own) for name, own in said.items() if self.goes_on(name, (line.time for line in own))}

    @cached_property
    def _failing(self) -> set[str]:
        """The peers of calls that fail with no server side. A database sends no spans, and may answer with an error."""
        spans = self.telemetry.spans.select(["time", "peer", "error", "span_id", "parent_id", "message"])
        end = pc.max(spans["time"]).value or 0
        late = pc.greater(spans["time"], pa.scalar(end - round(LOG_LAG * 1e6), TIME))
        failed = spans.filter(pc.and_(late, spans["error"]))
        replies = [text for text in pc.unique(failed["message"]).to_pylist() if text and not client_error(text)]
        failed = failed.filter(pc.invert(pc.is_in(failed["message"], pa.array(replies, pa.string()))))
        answered = spans["parent_id"].filter(pc.is_in(spans["parent_id"], failed["span_id"].combine_chunks()))
        peers = failed["peer"].filter(pc.invert(pc.is_in(failed["span_id"], answered.combine_chunks()))).drop_null()
        hosts = [peer["values"] for peer in pc.value_counts(peers).to_pylist() if peer["counts"] >= MIN_LINES]
        return {self.directory.resolve(host) or self.directory.shorten(host) for host in hosts}

    @cached_property
    def _of_unhealthy(self) -> pa.Table:
        """The lines of pods that are not ready, belong to a Job, or have restarted."""
        pods = [
            pod
            for pod in self.snapshot.pods.values()
            if not pod.ready or pod.workload.jobs or any(s.get("restartCount") for s in pod.statuses)
        ]
        names = pa.array([name for pod in pods for name in (pod.name, pod.workload.service)], pa.string())
        logs = self.telemetry.logs
        return logs.filter(pc.is_in(pc.coalesce(logs["pod"], logs["service"]), names))


def _last_run(lines: list[Line]) -> list[Line]:
    """The lines since the last long pause between them."""
    lines = sorted(lines, key=lambda line: line.time or 0)
    pauses = (n for n in range(len(lines) - 1, 0, -1) if (lines[n].time or 0) - (lines[n - 1].time or 0) > RECENT)
    return lines[next(pauses, 0) :]


def cite(complaints: list[Complaint]) -> tuple[str, ...]:
    """The loudest complaints, as evidence."""
    return tuple(
        f"{c.caller} logged {c.count} failed call{'s' * (c.count > 1)} to {c.target} ({c.error}): {quote(c.example)}"
        for c in sorted(complaints, key=lambda complaint: -complaint.count)[:2]
    )
