"""Containers that exit, explained by how they ended and what they last said."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from inquest.analysis.cluster.changes import revisions, template_of
from inquest.analysis.cluster.checks import databases
from inquest.analysis.cluster.checks.startup import said
from inquest.analysis.cluster.complaints import client_error
from inquest.analysis.cluster.objects import Json, dig, each, earliest, part, quantity, quote, when
from inquest.analysis.cluster.snapshot import Pod, containers
from inquest.analysis.cluster.survey import DOUBTFUL, HARM, ODDITY, Survey, Trouble
from inquest.faults import Fault

MAX_BACKOFF = 300.0
"""The kubelet waits 10 s before the second restart, and twice as long each time up to this."""
STABLE = 600.0
"""A run this long resets the kubelet's back-off, so it is no part of a loop."""
QUOTED_LINES = 3
TELLING_LINES = 60
"""How far from the end, stack frames aside, a line may be and still be why the process ended."""
_FRAME = re.compile(r'\s+(at |\.\.\. \d+ |File ")|\s*\^*\s*$|\t/|goroutine \d+')
_ERROR = re.compile(r"(?i)error|fatal|panic|exception|fail|cannot|can't|invalid|missing|unable")
_SIGNS = (
    (Fault.PORT_CONFLICT, "its port is taken", r"already in use|EADDRINUSE"),
    (Fault.CREDENTIALS_REJECTED, "its login is rejected", databases.REFUSALS[Fault.CREDENTIALS_REJECTED]),
    (Fault.DISK_FULL, "its disk is full", r"no space left on device|ENOSPC|disk quota exceeded"),
    (Fault.OUT_OF_MEMORY, "its heap is full", r"OutOfMemoryError|heap out of memory|runtime: out of memory"),
    (Fault.PERMISSION_DENIED, "a file is denied it", r"permission denied|EACCES|read-only file system|not permitted"),
)
_SIGNALS = {134: "SIGABRT", 137: "SIGKILL", 139: "SIGSEGV", 143: "SIGTERM"}


@dataclass(frozen=True)
class Exit:
    """A container's last end."""

    pod: Pod
    status: Json
    end: Json

    @property
    def name(self) -> str:
        return str(self.status.get("name"))

    @property
    def restarts(self) -> int:
        return self.status.get("restartCount") or 0

    @property
    def finished(self) -> float | None:
        return when(self.end, "finishedAt")

    @property
    def ran(self) -> float:
        return (self.finished or 0) - (when(self.end, "startedAt") or self.finished or 0)

    @property
    def who(self) -> str:
        return f"container {self.name} of {self.pod.workload}"

    def loops(self, now: float) -> bool:
        """Whether it is down, or has not yet outlived by far the run that ended."""
        started = when(self.status, "state", "running", "startedAt")
        if dig(self.status, "state", "running") is None:
            return self.restarts > 0 or dig(self.status, "state", "waiting", "reason") == "CrashLoopBackOff"
        return self.restarts > 1 and now - (started or self.finished or now) < 2 * self.ran + 30

    def since(self, survey: Survey) -> float | None:
        """When the loop began. A pod is briefly ready at each restart, so its conditions cannot say."""
        if self.ran >= STABLE or self.finished is None:
            return self.finished
        waits = sum(min(10.0 * 2**n, MAX_BACKOFF) for n in range(min(self.restarts, 6)))
        reckoned = self.finished - waits - max(self.restarts - 6, 0) * MAX_BACKOFF - (self.restarts + 1) * self.ran
        born = self.pod.born or reckoned
        if reckoned - born < (self.finished - born) / 2:
            return born
        return earliest(event.first for event in survey.warnings(self.pod, "BackOff")) or reckoned


def exits(pod: Pod) -> Iterator[Exit]:
    inits = {c.get("name") for c in each(pod.spec, "initContainers") if c.get("restartPolicy") != "Always"}
    for status in pod.statuses:
        end = part(status, "state", "terminated") or part(status, "lastState", "terminated")
        may_end = status.get("name") in inits or pod.spec.get("restartPolicy") in ("Never", "OnFailure")
        if (end or dig(status, "state", "waiting", "reason") == "CrashLoopBackOff") and not (
            may_end and end.get("exitCode") == 0
        ):
            yield Exit(pod, status, end)


def out_of_memory(survey: Survey, pod: Pod) -> Trouble | None:
    killed = next((end for end in exits(pod) if end.end.get("reason") == "OOMKilled"), None)
    if killed and (killed.loops(survey.now) or survey.recent(killed.finished)):
        limit = _limit(pod, killed.name)
        statement = f"{killed.who} is killed for lack of memory, {limit}"
        evidence = (f"Exit code {killed.end.get('exitCode')} after {killed.ran:.0f} s; {killed.restarts} restarts",)
        # One kill that the pod has recovered from may be anybody's bad luck, and the more so in a sidecar.
        main = killed.name == (containers(pod.spec) or [{}])[0].get("name")
        lasting = (killed.loops(survey.now) and (main or not pod.ready)) or (main and not pod.ready)
        cap = (HARM - 0.05 if pod.ready and killed.ran >= STABLE else 1.0) if lasting else DOUBTFUL if main else ODDITY
        settling = killed.restarts < 2
        return Trouble(Fault.OUT_OF_MEMORY, statement, evidence, since=killed.since(survey), cap=cap, settling=settling)
    messages = [] if pod.ready else said(survey, pod, "FailedCreatePodSandBox", "Failed")[:3]
    if message := next((m for m in messages if re.search(r"OOM-killed|memory limit too low", m)), None):
        limit = _limit(pod, (containers(pod.spec) or [{}])[0].get("name"))
        statement = f"{pod.workload} is killed for lack of memory before it can start, {limit}"
        return Trouble(Fault.OUT_OF_MEMORY, statement, (quote(message),))
    return None


def crash_loop(survey: Survey, pod: Pod) -> Trouble | None:
    if not (end := next((end for end in exits(pod) if end.loops(survey.now) and end.ran < STABLE), None)):
        end = next((end for end in exits(pod) if end.loops(survey.now) and not end.status.get("ready")), None)
    if not end:
        return None
    lines, since = last_words(survey, end), end.since(survey)
    code = end.end.get("exitCode")
    how = f"exits with code {code}" + (f" ({_SIGNALS[code]})" if code in _SIGNALS else "") if end.end else "exits"
    telling = next((line for line in reversed(lines) if _ERROR.search(line)), lines[-1] if lines else "")
    fault, why = Fault.CRASH_LOOP, ""
    if sign := next(((f, w, x) for x in reversed(lines) for f, w, p in _SIGNS if re.search(p, x, re.I)), None):
        fault, why, telling = sign
    elif database := databases.misaddressed(survey, pod, lines, since):
        fault, why = Fault.WRONG_DATABASE_ADDRESS, f"it cannot connect to its database, though {database} is ready"
        telling = next(filter(client_error, reversed(lines)))
    if fault is Fault.PORT_CONFLICT:
        why = _port_holder(end, telling) or why
    quoted = dict.fromkeys(
        [telling, *lines[-QUOTED_LINES:]] if telling not in lines[-QUOTED_LINES:] else lines[-QUOTED_LINES:]
    )
    outside = any(c.target not in survey.snapshot.names.services for c in survey.by(pod.workload.service))
    blameless = (
        outside and fault is Fault.CRASH_LOOP and client_error(telling) and not survey.rollout(pod.workload, since)
    )
    return Trouble(
        fault,
        f"{end.who} {how} again and again"
        + (f" because {why}" if why else "")
        + (f": {quote(telling)}" if lines else ""),
        (
            f"{end.restarts} restarts; the last run {how} after {end.ran:.0f} s",
            *(f"Log: {quote(x)}" for x in quoted if x),
        ),
        (f"Read its last run: {survey.kubectl('logs', pod.name, '-c', end.name, '--previous')}",),
        since=since,
        cap=DOUBTFUL if blameless else 1.0,
        settling=end.restarts < 2,
    )


def restarted(survey: Survey, pod: Pod) -> Trouble | None:
    """No fault now, but worth a mention; the more so if every replica restarted."""
    if not (end := next((end for end in exits(pod) if survey.recent(end.finished)), None)):
        return None
    hit = sum(any(survey.recent(other.finished) for other in exits(peer)) for peer in pod.workload.pods)
    everywhere = hit == len(pod.workload.pods) > 1
    where = f" in all {hit} pods" if everywhere else ""
    statement = f"{end.who} restarted{where} with exit code {end.end.get('exitCode')}, and runs again"
    return Trouble(Fault.CRASH_LOOP, statement, since=end.finished, cap=ODDITY * (1.5 if everywhere else 0.5))


def last_words(survey: Survey, end: Exit) -> list[str]:
    lines = (end.end.get("message") or "").splitlines() or survey.last_lines(end.pod, when(end.end, "startedAt"))
    lines = [part for line in lines or survey.last_lines(end.pod, None) for part in line.splitlines()]
    return [line for line in lines if not _FRAME.match(line)][-TELLING_LINES:]


def _limit(pod: Pod, name: str | None) -> str:
    limit = dig(pod.container(name), "resources", "limits", "memory")
    if not limit:
        return "with no limit of its own, so its node ran short"
    for revision in reversed(revisions(pod.workload)[-2:-1]):
        for container in containers(part(template_of(revision), "spec")):
            before = dig(container, "resources", "limits", "memory")
            if container.get("name") == name and (not before or quantity(before) > quantity(limit)):
                return f"since a rollout lowered its limit from {before or 'none'} to {limit}"
    return f"at its limit of {limit}"


def _port_holder(end: Exit, line: str) -> str | None:
    """What else in the pod lays claim to the container's port."""
    own = {str(port.get("containerPort")) for port in each(end.pod.container(end.name), "ports")}
    claims = {f"container {c.get('name')}": str(c) for c in containers(end.pod.spec) if c.get("name") != end.name}
    claims |= {f"annotation {key}": str(text) for key, text in part(end.pod.obj, "metadata", "annotations").items()}
    for port in sorted(own & set(re.findall(r"\d+", line)) or own):
        holders = [holder for holder, text in claims.items() if re.search(rf"\b{port}\b", text)]
        if holders:
            return f"{holders[-1]} claims its port {port} too"
    return None
