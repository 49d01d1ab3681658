"""What controllers themselves report: replica counts and autoscalers."""

from collections.abc import Iterator

from inquest.faults import Fault
from inquest.kube.changes import scalings
from inquest.kube.context import DOUBTFUL, HARM, LIKELY, ODDITY, OUTAGE, Context
from inquest.kube.findings import Finding
from inquest.kube.objects import Json, condition, created, dig, each, edited, listed, owner, quote, when
from inquest.kube.pods import finding_about
from inquest.kube.steps import fix
from inquest.resource.hypothesis import Kind

_SCALING = r"autoscal|hpa|scal(e|es|ing) (up|out|down)|not scal|n't scal"
PARKED = 3600.0
"""A workload that has been at zero for this long was put there on purpose."""


def scaled_to_zero(context: Context) -> Iterator[Finding]:
    for name, workloads in context.snapshot.named.items():
        if any(workload.desired != 0 or workload.kind == "DaemonSet" for workload in workloads):
            continue
        workload, heard, callers = workloads[0], context.missed(name), context.callers.get(name, set())
        changes = scalings(context.snapshot, workload)
        scaled = [change.time for change in changes]
        untouched = (dig(workload.obj, "metadata", "generation") or 1) == 1
        since = scaled[-1] if scaled else None if untouched else edited(workload.obj)
        young = not (untouched and since is None) and context.now - (since or created(workload.obj) or 0) < PARKED
        # KEDA and Knative scale to zero as a matter of course.
        managers = [str(write.get("manager")) for write in each(workload.obj, "metadata", "managedFields")]
        automatic = owner(workload.obj) or any("keda" in manager for manager in managers)
        asked = context.question.about(name) and not automatic
        if not (heard or asked) and (automatic or not young):
            continue
        weight = (OUTAGE if heard else LIKELY if (callers and scaled) or asked else DOUBTFUL) if young else DOUBTFUL
        weight = max(weight, HARM) if heard and since and name in context.needed else weight
        step = fix(workload.obj, "Scale it up", context.kubectl("scale", workload.ref, "--replicas=1"))
        yield Finding(
            Kind.SERVICE,
            name,
            Fault.SCALED_TO_ZERO,
            f"{workload} is scaled to zero" + (f", and {listed(callers)} must call it" if callers else ""),
            context.kubectl("get", workload.ref),
            frozenset({name}),
            weight,
            since,
            next_steps=changes[-1].next_steps if changes and changes[-1].fault else (step,),
        )


def autoscalers(context: Context) -> Iterator[Finding]:
    """Neither fault stops a service, but either may be why it cannot keep up."""
    for name, scaler in context.all("HorizontalPodAutoscaler").items():
        service = context.snapshot.names.workload(dig(scaler, "spec", "scaleTargetRef", "name") or name)
        found, most = condition(scaler, "ScalingLimited"), dig(scaler, "spec", "maxReplicas")
        asked = context.question.names("HorizontalPodAutoscaler", name) or context.question.about(service, _SCALING)
        stuck = (condition(scaler, kind) for kind in ("AbleToScale", "ScalingActive"))
        failure = next((c for c in stuck if c.get("status") == "False" and c.get("reason") != "ScalingDisabled"), {})
        limited = found.get("status") == "True" and found.get("reason") == "TooManyReplicas"
        if failure:
            found, fault = failure, Fault.AUTOSCALER_FAILING
            why, remedy = (
                f"cannot scale: {quote(found.get('message') or '')}",
                "Provide what the message names, or correct it",
            )
        elif limited or (asked and most and dig(scaler, "status", "currentReplicas") == most):
            fault, remedy = Fault.AUTOSCALER_AT_LIMIT, "Raise maxReplicas"
            why = f"is held at maxReplicas {most}{_utilisation(scaler)}"
        else:
            continue
        statement, query = f"the autoscaler of {service} {why}", context.kubectl("describe", "hpa", name)
        since = when(found, "lastTransitionTime")
        weight = HARM - 0.05 if asked else 2 * ODDITY if context.recent(since) else ODDITY
        step = fix(scaler, remedy, context.kubectl("edit", "hpa", name))
        yield finding_about(service, fault, statement, query, weight, since, [step])


def _utilisation(scaler: Json) -> str:
    pairs = zip(each(scaler, "spec", "metrics"), each(scaler, "status", "currentMetrics"), strict=False)
    return "".join(
        f", with {dig(wanted, 'resource', 'name')} at {now}% of its request against a target of {target}%"
        for wanted, current in pairs
        if (now := dig(current, "resource", "current", "averageUtilization"))
        and (target := dig(wanted, "resource", "target", "averageUtilization"))
    )
