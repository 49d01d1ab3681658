"""Rollouts that cannot go on, though every pod that exists is well."""

from collections.abc import Iterator

from inquest.faults import Fault
from inquest.kube.context import HARM, LASTING, ODDITY, Context
from inquest.kube.findings import Finding
from inquest.kube.objects import condition, created, dig, edited, listed, part, quote, when
from inquest.kube.pods import finding_about
from inquest.kube.revisions import configured, differences, revisions, template_of
from inquest.kube.snapshot import Workload
from inquest.kube.steps import edit, fix, patch

_ROLLING = r"roll|releas|deploy|version|updat|upgrad|\blive|image|chang|generation|schedul|\bold\b|\bnew\b"


def stuck_rollouts(context: Context, explained: set[str]) -> Iterator[Finding]:
    for workload in context.snapshot.workloads:
        if workload.service in explained or workload.jobs or not (found := _obstacle(context, workload)):
            continue
        why, step, since = found
        weight = HARM if context.question.about(workload.service, _ROLLING) else 2 * ODDITY
        statement, query = f"the rollout of {workload} cannot go on: {why}", context.kubectl("describe", workload.ref)
        yield finding_about(workload.service, Fault.ROLLOUT_STUCK, statement, query, weight, since, [step])


def _obstacle(context: Context, workload: Workload) -> tuple[str, str, float | None] | None:
    obj, snapshot, status = workload.obj, context.snapshot, part(workload.obj, "status")
    written, strategy = edited(obj) or created(obj), part(obj, "spec", "updateStrategy")
    if dig(obj, "spec", "paused"):
        waiting = [
            x for newest in revisions(workload)[-1:] for x in differences(template_of(newest), workload.template)
        ]
        if waiting or status.get("updatedReplicas") != status.get("replicas"):
            step = fix(obj, "Resume it", context.kubectl("rollout", "resume", workload.ref))
            return (
                "it is paused" + (f", and holds back this change: {listed(waiting)}" if waiting else ""),
                step,
                written,
            )
    old = [pod.name for pod in workload.pods if pod.active and workload.outdated(pod)]
    if old and strategy.get("type") == "OnDelete":
        step = f"Replace the old pods, one at a time: {context.kubectl('delete', 'pod', max(old))}"
        return (
            f"its update strategy is OnDelete, and {listed(old)} still runs an old revision",
            step,
            configured(workload),
        )
    if old and (partition := dig(strategy, "rollingUpdate", "partition")):
        step = patch(
            snapshot, obj, "Update all pods", {"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}}
        )
        return f"its partition of {partition} keeps {listed(old)} on an old revision", step, configured(workload)
    if misplaced := status.get("numberMisscheduled"):
        step = edit(snapshot, workload, "Add the toleration that the nodes now need, or delete those pods")
        return f"{misplaced} of its pods run on nodes that its selector or tolerations now exclude", step, None
    describe = f"Read its conditions and Events: {context.kubectl('describe', workload.ref)}"
    if (progress := condition(obj, "Progressing")).get("status") == "False":
        return quote(progress.get("message") or str(progress.get("reason"))), describe, when(progress, "lastUpdateTime")
    seen, generation = status.get("observedGeneration"), dig(obj, "metadata", "generation") or 0
    if seen and seen < generation and context.now - (written or context.now) >= LASTING:
        return f"its controller has seen generation {seen}, and not yet {generation}", describe, written
    hold = dig(obj, "spec", "minReadySeconds") or 0
    if old and hold > LASTING:
        step = edit(snapshot, workload, "Lower minReadySeconds")
        return f"each new pod must stay ready for minReadySeconds of {hold} first", step, configured(workload)
    return None
