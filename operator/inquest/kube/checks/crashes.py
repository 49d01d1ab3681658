"""Containers that exit, explained by how they ended and what they last said."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from inquest.faults import Fault
from inquest.kube.checks import databases
from inquest.kube.checks.causes import Cause, explain
from inquest.kube.checks.startup import said
from inquest.kube.complaints import client_error
from inquest.kube.context import DOUBTFUL, HARM, LIKELY, ODDITY, Context, Problem
from inquest.kube.lastlines import root_error
from inquest.kube.objects import Json, dig, each, earliest, part, quantity, quote, when
from inquest.kube.pods import FIRST_START, unready_since
from inquest.kube.revisions import limit_before
from inquest.kube.snapshot import Pod, containers
from inquest.kube.steps import edit, fix

MAX_BACKOFF = 300.0
"""The kubelet waits 10 s before the second restart, and twice as long each time up to this."""
STABLE = 600.0
"""A run this long resets the kubelet's back-off, so it is no part of a loop."""
EVENTS_LAST = 3600.0
"""Past this, Events cannot tell when a loop began, and its restarts must."""
QUOTED_LINES = 3
SLOW = 30.0
"""A container that runs this long before it exits may be restarted with no BackOff Event."""
_RESTARTS = r"crash|start|OOM|kill|memory|dies|exit"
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

    def matters(self, context: Context) -> bool:
        """Whether it loops, or somebody asks about a restart that it has recovered from."""
        asked = context.question.about(self.pod.workload.service, _RESTARTS) and context.recent(self.finished)
        return asked or self.loops(context.now)

    def since(self, context: Context) -> float | None:
        """When the loop began. A pod is briefly ready at each restart, so its conditions cannot say."""
        earlier = max(self.restarts - 1, 0)
        if self.finished is None:
            return None
        if self.ran >= STABLE:
            # In a loop, runs as long as the last fill much of the pod's life. Otherwise the earlier ones are old.
            first, born = self.finished - earlier * self.ran, self.pod.born or 0.0
            return max(first, born) if first - born <= (self.finished - born) / 2 + self.ran else self.finished
        waits = sum(10.0 * 2**n for n in range(min(earlier, 5))) + max(earlier - 5, 0) * MAX_BACKOFF
        born = self.pod.born or 0.0
        reckoned = max(self.finished - waits - earlier * self.ran, born)
        if self.finished - born > EVENTS_LAST and reckoned - born < (self.finished - born) / 2:
            return born
        backing_off = earliest(event.first for event in context.warnings(self.pod, "BackOff"))
        unready = None if self.pod.ready else unready_since(self.pod)
        backing_off = earliest([backing_off, reckoned if self.ran >= SLOW else None])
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


def out_of_memory(context: Context, pod: Pod) -> Problem | None:
    killed = next((end for end in exits(pod) if end.end.get("reason") == "OOMKilled"), None)
    if killed and (killed.loops(context.now) or context.recent(killed.finished)):
        limit = memory_limit(pod, killed.name)
        statement = f"{killed.who} is killed for lack of memory, {limit}"
        evidence = (f"Exit code {killed.end.get('exitCode')} after {killed.ran:.0f} s; {killed.restarts} restarts",)
        # One kill that the pod has recovered from may be anybody's bad luck, and the more so in a sidecar.
        main = killed.name == (containers(pod.spec) or [{}])[0].get("name")
        asked = context.question.about(pod.workload.service, _RESTARTS)
        if not (asked or (killed.loops(context.now) and (main or not pod.ready))):
            cap = DOUBTFUL if main else ODDITY
        else:
            cap = HARM - 0.05 if pod.ready and killed.ran >= STABLE else 1.0
        settling = killed.restarts < 2 and not limit_before(pod.workload, pod.container(killed.name), "memory")
        steps = (raise_memory(context, pod, killed.name),)
        return Problem(
            Fault.OUT_OF_MEMORY, statement, evidence, steps, killed.since(context), cap, settling and not asked
        )
    messages = [] if pod.ready else said(context, pod, "FailedCreatePodSandBox", "Failed")[:3]
    if message := next((m for m in messages if re.search(r"OOM-killed|memory limit too low", m)), None):
        name = str((containers(pod.spec) or [{}])[0].get("name"))
        statement = f"{pod.workload} is killed for lack of memory before it can start, {memory_limit(pod, name)}"
        return Problem(Fault.OUT_OF_MEMORY, statement, (quote(message),), (raise_memory(context, pod, name),))
    return None


def crash_loop(context: Context, pod: Pod) -> Problem | None:
    if not (end := next((end for end in exits(pod) if end.matters(context)), None)):
        return None
    lines, since, code = last_lines(context, end), end.since(context), end.end.get("exitCode")
    error = root_error(lines) if code != 0 else ""
    cause = _cause(context, end, lines, error, since)
    said = cause.line if cause else error or "".join(lines[-1:])
    how = "exits" + (f" with code {code}" if end.end else "") + (f" ({_SIGNALS[code]})" if code in _SIGNALS else "")
    statement = f"{end.who} {how}" + " again and again" * (end.restarts > 1 or not pod.ready)
    statement += (f" because {cause.why}" if cause else "") + (f": {quote(said)}" if said else "")
    quoted = dict.fromkeys(filter(None, [said, *lines[-QUOTED_LINES:]]))
    read = f"Read its last run: {context.kubectl('logs', pod.name, '-c', end.name, '--previous')}"
    correct = edit(context.snapshot, pod.workload, "Correct what the error names")
    asked = context.question.about(pod.workload.service, _RESTARTS)
    cap = 1.0 if end.ran < STABLE or not end.status.get("ready") else HARM - 0.05 if asked else 2 * ODDITY
    return Problem(
        cause.fault if cause else Fault.CRASH_LOOP,
        statement,
        (f"{end.restarts} restarts; the last run {how} after {end.ran:.0f} s", *(f"Log: {quote(x)}" for x in quoted)),
        (*(cause.steps if cause else [correct] if error else ()), read),
        since=since,
        cap=DOUBTFUL - 0.1 if databases.overwhelmed(lines) else min(cap, LIKELY if cause and cause.culprit else 1.0),
        settling=end.restarts < 2 and not asked,
        culprit=cause.culprit if cause else None,
    )


def _cause(context: Context, end: Exit, lines: list[str], error: str, since: float | None) -> Cause | None:
    pod, code = end.pod, end.end.get("exitCode")
    if code == 0:
        step = edit(context.snapshot, pod.workload, "Keep the server in the foreground, or run one-off work as a Job")
        why = "its command ends, and this kind of pod must keep running"
        return Cause(Fault.CRASH_LOOP, why, root_error(lines) or "".join(lines[-1:]), (step,))
    cause = explain(context, pod, end.name, lines, error)
    if cause and cause.culprit and context.rollout(pod.workload, since):
        return replace(cause, fault=Fault.CRASH_LOOP, culprit=None)  # What changed is the workload, and not the host.
    if (not cause or cause.fault is Fault.WRONG_ADDRESS) and (
        database := databases.misaddressed(context, pod, lines, since)
    ):
        why = f"it cannot connect to its database, though {database} is ready"
        step = edit(context.snapshot, pod.workload, f"Point it at {database}")
        return Cause(Fault.WRONG_DATABASE_ADDRESS, why, next(filter(client_error, reversed(lines))), (step,))
    return cause


def restarted(context: Context, pod: Pod) -> Problem | None:
    """No fault now, but worth a mention; the more so if every replica restarted."""
    if not (end := next((end for end in exits(pod) if context.recent(end.finished)), None)):
        return None
    hit = sum(any(context.recent(other.finished) for other in exits(peer)) for peer in pod.workload.pods)
    everywhere = hit == len(pod.workload.pods) > 1
    where = f" in all {hit} pods" if everywhere else ""
    statement = f"{end.who} restarted{where} with exit code {end.end.get('exitCode')}, and runs again"
    return Problem(Fault.CRASH_LOOP, statement, since=end.finished, cap=ODDITY * (1.5 if everywhere else 0.5))


def last_lines(context: Context, end: Exit) -> list[str]:
    return context.output(end.pod, end.end) or context.output(end.pod, {})


def raise_memory(context: Context, pod: Pod, container: str) -> str:
    limit = quantity(dig(pod.container(container), "resources", "limits", "memory"))
    if not limit or pod.workload.kind not in ("Deployment", "StatefulSet", "DaemonSet"):
        return edit(context.snapshot, pod.workload, f"Give container {container} more memory")
    doubled = f"--limits=memory={max(2 * limit / 2**20, 64):.0f}Mi"
    command = context.kubectl("set", "resources", pod.workload.ref, "-c", container, doubled)
    return fix(pod.workload.obj, "Raise the memory limit", command)


def memory_limit(pod: Pod, name: str | None) -> str:
    limit = dig(pod.container(name), "resources", "limits", "memory")
    if not limit:
        return "though it has no limit of its own"
    if before := limit_before(pod.workload, pod.container(name), "memory"):
        return f"since a rollout lowered its limit from {before} to {limit}"
    return f"at its limit of {limit}"
