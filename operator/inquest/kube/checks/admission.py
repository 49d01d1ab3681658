"""Objects that the API server refuses to create. There is no pod to look at, only the controller's word."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from inquest.faults import Fault
from inquest.kube.context import HARM, ODDITY, Context, Problem
from inquest.kube.findings import Finding
from inquest.kube.objects import (
    Json,
    condition,
    created,
    dig,
    each,
    edited,
    kubectl,
    latest,
    name_of,
    part,
    quantity,
    quote,
    when,
)
from inquest.kube.pods import finding_about, harm
from inquest.kube.revisions import revisions
from inquest.kube.snapshot import Workload
from inquest.kube.steps import edit, fix
from inquest.resource.hypothesis import Kind

NEARLY_USED = 0.9
"""The share of a quota at which the stock alert fires."""
_QUOTAS = {
    "cpu": Fault.CPU_QUOTA_EXCEEDED,
    "memory": Fault.MEMORY_QUOTA_EXCEEDED,
    "pods": Fault.POD_QUOTA_EXCEEDED,
    "services": Fault.SERVICE_QUOTA_EXCEEDED,
    "storage": Fault.STORAGE_QUOTA_EXCEEDED,
    "persistentvolumeclaims": Fault.STORAGE_QUOTA_EXCEEDED,
}


def pods_refused(context: Context) -> Iterator[Finding]:
    for workload in context.snapshot.workloads:
        makers = [("ReplicaSet", child) for child in revisions(workload)[-1:] if child["kind"] == "ReplicaSet"]
        makers += [("Job", job) for job in workload.jobs]
        for kind, maker in makers or [(workload.kind, workload.obj)]:
            if not _short(kind, maker):
                continue
            events = [e for e in reversed(context.snapshot.events(kind, maker)) if e.reason == "FailedCreate"]
            failure = condition(maker, "ReplicaFailure") or condition(workload.obj, "ReplicaFailure")
            said: list[tuple[str, float | None]] = [(event.message, event.first) for event in events]
            said.append((failure.get("message") or "", when(failure, "lastTransitionTime")))
            for message, since in said:
                if problem := _refusal(context, workload, message):
                    since = when(failure, "lastTransitionTime") or since
                    yield harm(
                        context, workload, problem, since, context.kubectl("describe", kind.lower(), name_of(maker))
                    )
                    break


def full_quotas(context: Context) -> Iterator[Finding]:
    for name, quota in context.all("ResourceQuota").items():
        for resource, used, hard in usage(quota):
            asked = context.question.names("ResourceQuota", name)
            if quantity(used) >= (NEARLY_USED if asked else 1) * quantity(hard) > 0:
                state = "used up" if quantity(used) >= quantity(hard) else "nearly used up"
                statement = f"ResourceQuota {name} is {state}: {resource} is at {used} of {hard}"
                problem = quota_problem(context, name, resource, statement + _largest_user(context, resource))
                weight, query = HARM if asked else 2 * ODDITY, problem.query or ""
                namespace = context.snapshot.namespace
                since = latest(when(write, "time") for write in each(quota, "metadata", "managedFields"))
                found = finding_about(namespace, problem.fault, problem.statement, query, weight, since, problem.steps)
                yield replace(found, kind=Kind.NAMESPACE, victims=frozenset())


def _largest_user(context: Context, resource: str) -> str:
    bound, _, name = (
        resource.partition(".") if resource.startswith(("limits.", "requests.")) else ("requests", "", resource)
    )
    use: Counter[str] = Counter()
    for pod in context.snapshot.pods.values():
        amounts = [quantity(dig(c, "resources", bound, name)) for c in each(pod.spec, "containers")]
        use[str(pod.workload)] += pod.active * round(1000 * (1 if name.endswith("pods") else sum(amounts)))
    return "".join(f"; {user} uses {amount / use.total():.0%} of that" for user, amount in use.most_common(1) if amount)


def usage(quota: Json) -> list[tuple[str, str, str]]:
    """Each resource, with how much is used and allowed."""
    hard = part(quota, "status", "hard") or part(quota, "spec", "hard")
    return [(resource, dig(quota, "status", "used", resource) or "0", limit) for resource, limit in hard.items()]


def quota_fault(resource: str) -> Fault:
    words = re.split(r"[./-]", resource.rpartition("/")[2])
    return next((_QUOTAS[word] for word in words if word in _QUOTAS), Fault.QUOTA_EXCEEDED)


def quota_problem(context: Context, name: str, resource: str, statement: str, *evidence: str) -> Problem:
    quota = context.all("ResourceQuota").get(name, {})
    step = fix(quota, "Raise the quota", context.kubectl("edit", "resourcequota", name))
    culprit, query = (Kind.NAMESPACE, context.snapshot.namespace), context.kubectl("describe", "resourcequota", name)
    since = edited(quota) or created(quota)
    lowered = (f"ResourceQuota {name} was set {round((context.now - (since or 0)) / 60)} min ago",)
    evidence += lowered if context.recent(since) else ()
    return Problem(quota_fault(resource), statement, evidence, (step,), culprit=culprit, query=query)


def _short(kind: str, maker: Json) -> bool:
    status = part(maker, "status")
    if kind == "Job":
        return not any(status.get(count) for count in ("active", "succeeded", "failed"))
    wanted = dig(maker, "spec", "replicas") or status.get("desiredNumberScheduled") or 0
    return wanted > (status.get("replicas") or status.get("currentNumberScheduled") or 0)


def _refusal(context: Context, workload: Workload, message: str) -> Problem | None:
    if quota := re.search(
        r"exceeded quota: ([^,]+), requested: ([^=]+)=([^,]+).*used: \2=([^,]+).*: \2=([^,\s]+)", message
    ):
        name, resource, asked, used, hard = quota.groups()
        statement = (
            f"ResourceQuota {name} refuses {workload}: {resource} is at {used} of {hard}, and it needs {asked} more"
        )
        return quota_problem(context, name, resource, statement, quote(message))
    if quota := re.search(r"failed quota: ([^:]+): must specify ([\w./-]+)", message):
        statement = f"ResourceQuota {quota[1]} refuses {workload}, whose pods do not state {quota[2]}"
        step = edit(context.snapshot, workload, f"Set {quota[2]} on every container")
        return Problem(Fault.ADMISSION_DENIED, statement, (quote(message),), (step,))
    if account := re.search(r'serviceaccount "([^"]+)" not found', message):
        if account[1] in context.all("ServiceAccount"):
            return None
        statement = f"{workload} cannot create pods: ServiceAccount {account[1]} does not exist"
        step = fix(workload.obj, "Add the account", context.kubectl("create", "serviceaccount", account[1]))
        return Problem(Fault.MISSING_SERVICE_ACCOUNT, statement, (quote(message),), (step,))
    if refused := re.search(r"is (?:forbidden|invalid): (.+)|((?:admission|failed calling) webhook.+)", message):
        step = edit(context.snapshot, workload, "Change what the message names")
        if "failed calling webhook" in message:
            listing = kubectl("get", "validatingwebhookconfigurations,mutatingwebhookconfigurations")
            step = f"Bring the webhook's server back, or delete its configuration if it is gone: {listing}"
        statement = f"{workload} cannot create pods: {quote(refused[1] or refused[2])}"
        return Problem(Fault.ADMISSION_DENIED, statement, steps=(step,))
    return None
