"""Containers that exit, explained by how they ended and what they last said."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from inquest.faults import Fault
from inquest.kube.checks import databases
from inquest.kube.checks.startup import said
from inquest.kube.complaints import client_error
from inquest.kube.objects import Json, dig, each, earliest, part, quote, when
from inquest.kube.pods import FIRST_START, unready_since
from inquest.kube.revisions import limit_before
from inquest.kube.snapshot import Pod, containers
from inquest.kube.survey import DOUBTFUL, HARM, ODDITY, Survey, Trouble

MAX_BACKOFF = 300.0
"""The kubelet waits 10 s before the second restart, and twice as long each time up to this."""
STABLE = 600.0
"""A run this long resets the kubelet's back-off, so it is no part of a loop."""
EVENTS_LAST = 3600.0
"""Past this, Events cannot tell when a loop began, and its restarts must."""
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
        """Whether it is down, or has not yet been ready for much longer than the run that ended."""
        started = when(self.status, "state", "running", "startedAt")
        if dig(self.status, "state", "running") is None:
            return self.restarts > 0 or dig(self.status, "state", "waiting", "reason") == "CrashLoopBackOff"
        trial = 2 * self.ran + 30 if self.status.get("ready") else STABLE
        return self.restarts > 1 and now - (started or self.finished or now) < trial

    def since(self, survey: Survey) -> float | None:
        """When the loop began. A pod is briefly ready at each restart, so its conditions cannot say."""
        if self.ran >= STABLE or self.finished is None:
            return self.finished
        earlier = max(self.restarts - 1, 0)
        waits = sum(10.0 * 2**n for n in range(min(earlier, 5))) + max(earlier - 5, 0) * MAX_BACKOFF
        born = self.pod.born or 0.0
        reckoned = max(self.finished - waits - earlier * self.ran, born)
        if self.finished - born > EVENTS_LAST and reckoned - born < (self.finished - born) / 2:
            return born
        backing_off = earliest(event.first for event in survey.warnings(self.pod, "BackOff"))
        unready = None if self.pod.ready else unready_since(self.pod)
        first = min(backing_off or reckoned, self.finished, unready or self.finished)
        return born if first - born <= 2 * FIRST_START + (2 * self.ran if earlier else 0) else first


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
        if not (killed.loops(survey.now) and (main or not pod.ready)):
            cap = DOUBTFUL if main else ODDITY
        else:
            cap = HARM - 0.05 if pod.ready and killed.ran >= STABLE else 1.0
        settling = killed.restarts < 2 and not limit_before(pod.workload, pod.container(killed.name), "memory")
        return Trouble(Fault.OUT_OF_MEMORY, statement, evidence, since=killed.since(survey), cap=cap, settling=settling)
    messages = [] if pod.ready else said(survey, pod, "FailedCreatePodSandBox", "Failed")[:3]
    if message := next((m for m in messages if re.search(r"OOM-killed|memory limit too low", m)), None):
        limit = _limit(pod, (containers(pod.spec) or [{}])[0].get("name"))
        statement = f"{pod.workload} is killed for lack of memory before it can start, {limit}"
        return Trouble(Fault.OUT_OF_MEMORY, statement, (quote(message),))
    return None


def crash_loop(survey: Survey, pod: Pod) -> Trouble | None:
    looping = (end for end in exits(pod) if end.loops(survey.now) and (end.ran < STABLE or not end.status.get("ready")))
    if not (end := next(looping, None)):
        return None
    lines, since, code = last_words(survey, end), end.since(survey), end.end.get("exitCode")
    fault, why, telling = _reason(survey, end, lines, since)
    how = "exits" + (f" with code {code}" if end.end else "") + (f" ({_SIGNALS[code]})" if code in _SIGNALS else "")
    statement = f"{end.who} {how}" + " again and again" * (end.restarts > 0)
    statement += (f" because {why}" if why else "") + (f": {quote(telling)}" if telling else "")
    quoted = lines[-QUOTED_LINES:] if telling in ("", *lines[-QUOTED_LINES:]) else [telling, *lines[-QUOTED_LINES:]]
    # If it dies for want of a host outside, and nothing changed in it, that host is the likelier culprit.
    outside = any(c.target not in survey.snapshot.names.services for c in survey.by(pod.workload.service))
    blameless = outside and not why and client_error(telling) and not survey.rollout(pod.workload, since)
    return Trouble(
        fault,
        statement,
        (f"{end.restarts} restarts; the last run {how} after {end.ran:.0f} s", *(f"Log: {quote(x)}" for x in quoted)),
        (f"Read its last run: {survey.kubectl('logs', pod.name, '-c', end.name, '--previous')}",),
        since=since,
        cap=DOUBTFUL - 0.1 if blameless or databases.overwhelmed(lines) else 1.0,
        settling=end.restarts < 2,
    )


def _reason(survey: Survey, end: Exit, lines: list[str], since: float | None) -> tuple[Fault, str, str]:
    """The fault, its wording if it is more than a crash, and the line that tells most."""
    for line in reversed(lines):
        for fault, why, pattern in _SIGNS:
            if re.search(pattern, line, re.I):
                return fault, (fault is Fault.PORT_CONFLICT and _port_holder(end, line)) or why, line
    if database := databases.misaddressed(survey, end.pod, lines, since):
        why = f"it cannot connect to its database, though {database} is ready"
        return Fault.WRONG_DATABASE_ADDRESS, why, next(filter(client_error, reversed(lines)))
    return Fault.CRASH_LOOP, "", next(filter(_ERROR.search, reversed(lines)), lines[-1] if lines else "")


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
    lines = [piece for line in lines or survey.last_lines(end.pod, None) for piece in line.splitlines()]
    return [line for line in lines if not _FRAME.match(line)][-TELLING_LINES:]


def _limit(pod: Pod, name: str | None) -> str:
    limit = dig(pod.container(name), "resources", "limits", "memory")
    if not limit:
        return "though it has no limit of its own"
    if before := limit_before(pod.workload, pod.container(name), "memory"):
        return f"since a rollout lowered its limit from {before} to {limit}"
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
