"""Jobs that fail, hang or never start."""

from collections.abc import Iterator

from inquest.faults import Fault
from inquest.kube.checks.causes import explain
from inquest.kube.checks.crashes import exits, last_lines, memory_limit, raise_memory
from inquest.kube.context import DOUBTFUL, HARM, LASTING, ODDITY, Context
from inquest.kube.findings import Finding
from inquest.kube.lastlines import repeated, root_error
from inquest.kube.objects import (
    Json,
    condition,
    created,
    dig,
    each,
    earliest,
    edited,
    listed,
    name_of,
    owner,
    quote,
    span,
    when,
)
from inquest.kube.pods import finding_about
from inquest.kube.snapshot import Pod, Workload
from inquest.kube.steps import edit, patch

PILE = 3
"""So many runs at once mean that they start faster than they end."""
_NOT_STARTED = ("FailedCreate", "MissSchedule", "InvalidSchedule", "UnparseableSchedule", "UnknownTimeZone")
_NOT_DONE = r"NotCompleted|hang|stuck|never|complet|finish|still|forever|too long|no longer|miss|not |n't |stop|skip"


def failed_jobs(context: Context) -> Iterator[Finding]:
    for workload in context.snapshot.workloads:
        # The run that the alert names counts even if later ones succeeded.
        named = [job for job in workload.jobs if context.question.names("Job", name_of(job)) and _has_failed(job)]
        decided = [job for job in workload.jobs if _has_failed(job) or _is(job, "Complete")]
        if (job := (named or decided or [{}])[-1]) and _has_failed(job):
            yield _failure(context, workload, job, recovered=not _has_failed(decided[-1]))


def stuck_jobs(context: Context) -> Iterator[Finding]:
    for workload in context.snapshot.workloads:
        running = [job for job in workload.jobs if dig(job, "status", "active")]
        pods = [pod for job in running[:1] for pod in _pods(workload, job) if pod.active and pod.phase == "Running"]
        started = pods[0].born if pods else None
        if started is None or context.now - started < LASTING:
            continue
        pod, name = pods[0], name_of(running[0])
        statuses = each(pod.obj, "status", "containerStatuses")
        busy = [status for status in statuses if dig(status, "state", "running") is not None]
        done = [s.get("name") for s in statuses if dig(s, "state", "terminated", "exitCode") is not None]
        if not busy:
            continue
        lines = context.output(pod, busy[0]["state"]["running"])
        statement = f"Job {name} has run for {span(context.now - started)}"
        steps = [f"End this run: {context.kubectl('delete', 'job', name)}"]
        asked = context.question.about(workload.service, _NOT_DONE)
        weight = HARM if asked else 0.0
        if done:
            others = listed(status.get("name") for status in busy)
            statement += f": container {listed(done)} has ended, and {others} keeps running"
            remedy = f"Make {others} a native sidecar (an init container with restartPolicy Always)"
            steps, weight = [edit(context.snapshot, workload, remedy), *steps], weight or DOUBTFUL
        elif said := " / ".join(repeated(lines) or lines[-1:]):
            statement += f", and last logged: {quote(said)}"
        if effect := _effect_on_schedule(context, workload, running):
            statement, weight = f"{statement}; {effect}", HARM if context.question.about(workload.service) else DOUBTFUL
        if not done:
            steps.append(edit(context.snapshot, workload, "Set activeDeadlineSeconds, so that a run that hangs ends"))
        query = context.kubectl("describe", "job", name)
        yield finding_about(workload.service, Fault.JOB_STUCK, statement, query, weight, started, steps)


def jobs_not_started(context: Context) -> Iterator[Finding]:
    for workload in context.snapshot.workloads:
        if workload.kind not in ("Job", "CronJob") or not (obj := workload.obj) or _is(obj, "Complete"):
            continue
        since, asked = edited(obj) or created(obj), context.question.about(workload.service)
        last = when(obj, "status", "lastScheduleTime") or 0
        warnings = [
            e for e in context.snapshot.events(workload.kind, obj) if e.reason in _NOT_STARTED and e.last > last
        ]
        step = edit(context.snapshot, workload, "Correct its schedule or its startingDeadlineSeconds")
        deadline = dig(obj, "spec", "startingDeadlineSeconds")
        if dig(obj, "spec", "suspend"):
            why, step = "is suspended", patch(context.snapshot, obj, "Resume it", {"spec": {"suspend": False}})
        elif _replaced(context, workload):
            why = "ends each run before it is done, as its concurrencyPolicy is Replace"
            step = patch(context.snapshot, obj, "Let each run finish", {"spec": {"concurrencyPolicy": "Forbid"}})
        elif workload.kind == "Job" or dig(obj, "status", "active"):
            continue
        elif warnings:
            why, since = f"starts no Job: {quote(warnings[-1].message)}", warnings[-1].first
            step = edit(context.snapshot, workload, "Correct what the message names")
        elif deadline is not None and deadline < 10 and not workload.jobs:
            why = f"has started no Job, and its startingDeadlineSeconds of {deadline} lets it miss every run"
        elif not last and asked:
            zone = dig(obj, "spec", "timeZone") or "the controller manager's time zone"
            statement = f"{workload} has not run yet: its schedule is {dig(obj, 'spec', 'schedule')!r}, in {zone}"
            yield _not_started(context, workload, statement, DOUBTFUL, since, step)
            continue
        else:
            continue
        weight = HARM if asked else 2 * ODDITY if warnings else 0.0
        yield _not_started(context, workload, f"{workload} {why}", weight, since, step)


def _not_started(
    context: Context, workload: Workload, text: str, weight: float, since: float | None, step: str
) -> Finding:
    query = context.kubectl("describe", workload.ref)
    return finding_about(workload.service, Fault.JOB_NOT_STARTED, text, query, weight, since, [step])


def _failure(context: Context, workload: Workload, job: Json, *, recovered: bool) -> Finding:
    name, failed = name_of(job), condition(job, "Failed")
    reason = failed.get("message") or failed.get("reason") or f"{dig(job, 'status', 'failed')} pods have failed so far"
    statement, evidence = f"Job {name} failed: {quote(reason)}", []
    steps = [f"Read its logs: {context.kubectl('logs', f'job/{name}', '--all-containers')}"]
    if failed.get("reason") == "DeadlineExceeded":
        statement += f" (activeDeadlineSeconds is {dig(job, 'spec', 'activeDeadlineSeconds')})"
        steps = [edit(context.snapshot, workload, "If the work needs more time, raise activeDeadlineSeconds")]
    ends = [end for pod in _pods(workload, job) for end in exits(pod)]
    if end := max(ends, key=lambda end: (bool(end.end.get("message")), end.finished or 0), default=None):
        lines = last_lines(context, end)
        error = root_error(lines) or "".join(lines[-1:])
        evidence = [quote(reason), *(f"Log: {quote(line)}" for line in lines[-3:])]
        if end.end.get("reason") == "OOMKilled":
            statement = f"Job {name} failed: it was killed for lack of memory, {memory_limit(end.pod, end.name)}"
            steps = [raise_memory(context, end.pod, end.name)]
        elif failed.get("reason") != "DeadlineExceeded":
            cause = explain(context, end.pod, end.name, lines, error)
            statement = f"Job {name} failed with exit code {end.end.get('exitCode')}"
            statement += (f" because {cause.why}" if cause else "") + (f": {quote(error)}" if error else "")
            steps = [*(cause.steps if cause else ()), *steps]
    elif said := [dig(pod.obj, "status", "message") for pod in _pods(workload, job) if pod.phase == "Failed"]:
        statement += f"; {quote(said[-1] or 'its pod says nothing')}"
        steps = [edit(context.snapshot, workload, "Correct what the message names")]
    if recovered:
        statement += "; later runs succeeded"
        steps = [f"Delete the failed Job, which ends its alert: {context.kubectl('delete', 'job', name)}"]
    since = created(job) if recovered else _failing_since(context, workload, job)
    query = context.kubectl("describe", "job", name)
    return finding_about(workload.service, Fault.JOB_FAILED, statement, query, HARM, since, steps, evidence)


def _failing_since(context: Context, workload: Workload, job: Json) -> float | None:
    """A CronJob keeps only its last failed run. Its Events tell of earlier ones."""
    success = when(workload.obj, "status", "lastSuccessfulTime") or 0
    runs = [created(other) for other in workload.jobs if _has_failed(other)]
    events = context.snapshot.events(workload.kind, workload.obj)
    runs += [event.first for event in events if event.reason in ("SawCompletedJob", "SuccessfulCreate")]
    return earliest([created(job), *(time for time in runs if time and time > success + 5)])


def _effect_on_schedule(context: Context, workload: Workload, running: list[Json]) -> str:
    skips = any(e.reason == "JobAlreadyActive" for e in context.snapshot.events(workload.kind, workload.obj))
    if skips and dig(workload.obj, "spec", "concurrencyPolicy") == "Forbid":
        return f"{workload} skips its runs meanwhile, as its concurrencyPolicy is Forbid"
    return f"{len(running)} runs have piled up, as concurrencyPolicy allows that" if len(running) >= PILE else ""


def _replaced(context: Context, workload: Workload) -> bool:
    success = when(workload.obj, "status", "lastSuccessfulTime") or 0
    ends = [e for e in context.snapshot.events("CronJob", workload.obj) if e.reason == "SuccessfulDelete"]
    unfinished = not any(_is(job, "Complete") or _has_failed(job) for job in workload.jobs) and not success
    return dig(workload.obj, "spec", "concurrencyPolicy") == "Replace" and unfinished and bool(ends)


def _pods(workload: Workload, job: Json) -> list[Pod]:
    return [pod for pod in workload.pods if owner(pod.obj) == ("Job", name_of(job))]


def _is(job: Json, state: str) -> bool:
    return condition(job, state).get("status") == "True"


def _has_failed(job: Json) -> bool:
    """For good, or in try after try."""
    retrying = (dig(job, "status", "failed") or 0) > 1 and not dig(job, "status", "succeeded")
    return _is(job, "Failed") or (retrying and not _is(job, "Complete"))
