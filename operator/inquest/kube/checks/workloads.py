"""What controllers themselves report: replica counts, Jobs and autoscalers."""

from collections.abc import Iterator

from inquest.faults import Fault
from inquest.kube.changes import scalings
from inquest.kube.checks.crashes import exits, last_words
from inquest.kube.findings import Finding
from inquest.kube.objects import condition, created, dig, each, edited, listed, name_of, owner, quote, when
from inquest.kube.steps import fix
from inquest.kube.survey import DOUBTFUL, HARM, LIKELY, ODDITY, OUTAGE, Survey
from inquest.resource.hypothesis import Kind

PARKED = 3600.0
"""A workload that has been at zero for this long was put there on purpose."""


def scaled_to_zero(survey: Survey) -> Iterator[Finding]:
    for name, workloads in survey.snapshot.named.items():
        if any(workload.desired != 0 or workload.kind == "DaemonSet" for workload in workloads):
            continue
        workload, heard, callers = workloads[0], survey.missed(name), survey.callers.get(name, set())
        scaled = [change.time for change in scalings(survey.snapshot, workload)]
        untouched = (dig(workload.obj, "metadata", "generation") or 1) == 1
        since = scaled[-1] if scaled else None if untouched else edited(workload.obj)
        young = not (untouched and since is None) and survey.now - (since or created(workload.obj) or 0) < PARKED
        # KEDA and Knative scale to zero as a matter of course.
        managers = [str(write.get("manager")) for write in each(workload.obj, "metadata", "managedFields")]
        automatic = owner(workload.obj) or any("keda" in manager for manager in managers)
        if not heard and (automatic or not young):
            continue
        step = fix(workload.obj, "Scale it up", survey.kubectl("scale", workload.ref, "--replicas=1"))
        yield Finding(
            Kind.SERVICE,
            name,
            Fault.SCALED_TO_ZERO,
            f"{workload} is scaled to zero" + (f", and {listed(callers)} must call it" if callers else ""),
            survey.kubectl("get", workload.ref),
            frozenset({name}),
            (OUTAGE if heard else LIKELY if callers and scaled else DOUBTFUL) if young else DOUBTFUL,
            since,
            next_steps=(step,),
        )


def failed_jobs(survey: Survey) -> Iterator[Finding]:
    for workload in survey.snapshot.workloads:
        jobs = {"Job": [workload.obj], "CronJob": workload.children}.get(workload.kind, [])
        ended = [job for job in jobs if condition(job, "Failed") or condition(job, "Complete")]
        job = max(ended, key=lambda job: created(job) or 0, default={})
        if (failed := condition(job, "Failed")).get("status") != "True":
            continue
        ends = [end for pod in workload.pods if owner(pod.obj) == ("Job", name_of(job)) for end in exits(pod)][-1:]
        evidence = [f"Exit code {end.end.get('exitCode')} ({end.end.get('reason')})" for end in ends]
        evidence += [f"Log: {quote(line)}" for end in ends for line in last_words(survey, end)[-3:]]
        since = when(failed, "lastTransitionTime")
        yield Finding(
            Kind.SERVICE,
            workload.service,
            Fault.JOB_FAILED,
            f"Job {name_of(job)} failed: {quote(failed.get('message') or str(failed.get('reason')))}",
            survey.kubectl("describe", "job", name_of(job)),
            frozenset({workload.service}),
            HARM,
            since,
            outage=False,
            evidence=tuple(evidence),
            next_steps=(f"Read its logs: {survey.kubectl('logs', f'job/{name_of(job)}')}",),
        )


def autoscalers(survey: Survey) -> Iterator[Finding]:
    """Neither stops a service, but either may be why it cannot keep up."""
    for name, scaler in survey.all("HorizontalPodAutoscaler").items():
        service = survey.snapshot.names.workload(dig(scaler, "spec", "scaleTargetRef", "name") or name)
        found = condition(scaler, "ScalingLimited")
        if found.get("status") == "True" and found.get("reason") == "TooManyReplicas":
            fault, why = Fault.AUTOSCALER_AT_LIMIT, f"is held at maxReplicas {dig(scaler, 'spec', 'maxReplicas')}"
        else:
            stuck = (condition(scaler, kind) for kind in ("AbleToScale", "ScalingActive"))
            found = next((c for c in stuck if c.get("status") == "False" and "Failed" in str(c.get("reason"))), {})
            fault, why = Fault.AUTOSCALER_FAILING, f"cannot scale: {quote(found.get('message') or '')}"
        if found:
            statement, query = f"the autoscaler of {service} {why}", survey.kubectl("describe", "hpa", name)
            since = when(found, "lastTransitionTime")
            weight = 2 * ODDITY if survey.recent(since) else ODDITY
            yield Finding(Kind.SERVICE, service, fault, statement, query, frozenset({service}), weight, since, False)
