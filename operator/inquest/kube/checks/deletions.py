"""Deletions that do not end, and evictions that a disruption budget does not let begin."""

from collections.abc import Iterator
from dataclasses import replace

from inquest.faults import Fault
from inquest.kube.context import DOUBTFUL, HARM, LASTING, ODDITY, OUTAGE, Context
from inquest.kube.findings import Finding
from inquest.kube.objects import Json, created, dig, each, edited, kubectl, listed, name_of, quote, span, when
from inquest.kube.pods import finding_about
from inquest.kube.snapshot import WORKLOAD_KINDS, Workload
from inquest.kube.steps import fix, patch
from inquest.kube.subjects import claim_users, protected
from inquest.resource.hypothesis import Kind

_KINDS = ("Pod", "PersistentVolumeClaim", "Service", "Ingress", "ConfigMap", *WORKLOAD_KINDS)
_DELETING = r"terminat|delet|remov|stuck|drain|uninstall|go(es)? away|finalizer"
_DRAINING = r"drain|evict|disruption|budget|pdb|upgrad|maintenance|scale.?down|consolidat"


def stuck_deletions(context: Context) -> Iterator[Finding]:
    for obj in (obj for kind in _KINDS for obj in context.all(kind).values()):
        if not (due := when(obj, "metadata", "deletionTimestamp")):
            continue
        # A pod's deletionTimestamp lies at the end of its grace period.
        since = due - (dig(obj, "metadata", "deletionGracePeriodSeconds") or 0)
        if context.now - since < LASTING:
            continue
        kind, name, (service, workload) = obj["kind"], name_of(obj), _owner(context, obj)
        why, step = _obstacle(context, obj, due)
        # A StatefulSet, a DaemonSet and a Recreate rollout make no new pod until the old one has gone.
        short = workload is not None and sum(pod.active for pod in workload.pods) < (workload.desired or 0)
        asked = context.question.about(service, _DELETING) or context.question.about(name, _DELETING)
        blocks = kind == "PersistentVolumeClaim" and workload is not None and workload.ready < (workload.desired or 0)
        weight = HARM if asked else 2 * ODDITY if due < context.now else 0.0
        if workload and ((short and kind == "Pod") or blocks):
            weight = HARM if workload.ready else OUTAGE
        statement = f"{kind} {name} has been terminating for {span(context.now - since)}: {why}"
        query = context.kubectl("get", kind.lower(), name, "-o", "yaml")
        found = finding_about(service, Fault.DELETION_STUCK, statement, query, weight, since, [step])
        yield replace(found, victims=found.victims | ({name} & {context.question.subject or ""}))


def stuck_namespace(context: Context) -> Iterator[Finding]:
    name = context.snapshot.namespace
    since = when(namespace := context.all("Namespace").get(name), "metadata", "deletionTimestamp")
    if since and context.now - since >= LASTING:
        said = [c.get("message") or "" for c in each(namespace, "status", "conditions") if c.get("status") == "True"]
        statement = f"Namespace {name} has been terminating for {span(context.now - since)}: {quote('; '.join(said))}"
        step = "Restore the controller or API that the message names, or remove the finalizers of what is left."
        query = kubectl("describe", "namespace", name)
        found = finding_about(name, Fault.DELETION_STUCK, statement, query, OUTAGE, since, [step])
        yield replace(found, kind=Kind.NAMESPACE, victims=frozenset({context.question.subject or name}))


def blocking_budgets(context: Context) -> Iterator[Finding]:
    """A budget that allows nothing is common, and harms nobody until a node is drained."""
    budgets = context.all("PodDisruptionBudget")
    covered = {name: [w for w in protected(context.snapshot, b) if w.pods] for name, b in budgets.items()}
    for name, budget in budgets.items():
        twins = [other for other in budgets if other != name and set(covered[other]) & set(covered[name])]
        if not covered[name] or (dig(budget, "status", "disruptionsAllowed") and not twins):
            continue
        workload, status, question = covered[name][0], budget.get("status") or {}, context.question
        nodes = {pod.node for w in covered[name] for pod in w.pods if pod.node and pod.active}
        cordoned = {node for node in nodes if dig(context.all("Node").get(node), "spec", "unschedulable")}
        healthy, needed, expected = (status.get(f) or 0 for f in ("currentHealthy", "desiredHealthy", "expectedPods"))
        asked = any(question.about(each_one, _DRAINING) for each_one in (workload.service, *nodes))
        if question.names("PodDisruptionBudget", name):
            asked = healthy >= expected  # Otherwise the answer is what keeps its pods from being ready.
        rule = next(
            (f"{f} {v}" for f in ("minAvailable", "maxUnavailable") if (v := dig(budget, "spec", f)) is not None), ""
        )
        why = f"it has {rule}, so it needs {needed} healthy pods and has {healthy}"
        step = patch(
            context.snapshot, budget, "Allow one eviction", {"spec": {"minAvailable": None, "maxUnavailable": 1}}
        )
        if twins:
            why = f"{listed(twins)} covers the same pods, and a pod with two budgets cannot be evicted"
            step = fix(budget, "Keep only one budget", context.kubectl("delete", "pdb", max(name, *twins)))
        elif healthy < expected:
            change = {"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}}
            step = patch(context.snapshot, budget, "Let pods that are not ready be evicted", change)
        statement = f"PodDisruptionBudget {name} allows no eviction of {workload}: {why}"
        statement += f"; the drain of {listed(cordoned)} cannot go on" if cordoned else ""
        weight = HARM if asked else DOUBTFUL if cordoned else ODDITY if question.about(workload.service) else 0.0
        query, since = context.kubectl("describe", "pdb", name), edited(budget) or created(budget)
        found = finding_about(workload.service, Fault.EVICTION_BLOCKED, statement, query, weight, since, [step])
        yield replace(found, victims=found.victims | (nodes & {question.subject}))


def _owner(context: Context, obj: Json) -> tuple[str, Workload | None]:
    snapshot, name = context.snapshot, name_of(obj)
    if obj["kind"] == "Pod":
        return snapshot.pods[name].workload.service, snapshot.pods[name].workload
    if obj["kind"] == "PersistentVolumeClaim" and (users := claim_users(snapshot, name)):
        return users[0].service, users[0]
    return context.directory.resolve(name) or name, None


def _obstacle(context: Context, obj: Json, due: float) -> tuple[str, str]:
    kind, name, finalizers = obj["kind"], name_of(obj), each(obj, "metadata", "finalizers")
    warnings = [e for e in context.snapshot.events(kind, obj) if e.warning and e.reason.startswith(("Failed", "Sync"))]
    told = f": {quote(warnings[-1].message)}" if warnings else ""
    if finalizers == ["kubernetes.io/pvc-protection"]:
        pods = [pod.name for w in claim_users(context.snapshot, name) for pod in w.pods if pod.node]
        step = f"If the data may be lost, delete the pods that use it: {context.kubectl('delete', 'pod', *pods[:4])}"
        return f"its finalizer {finalizers[0]} waits for pod {listed(pods)}, which still uses it", step
    if finalizers and due < context.now:
        what = f"Restore the controller of {listed(finalizers)}. If it is gone for good, remove the finalizer"
        step = patch(context.snapshot, {**obj, "metadata": {"name": name}}, what, {"metadata": {"finalizers": None}})
        return f"nothing has removed its finalizer {listed(finalizers)}{told}", step
    force = context.kubectl("delete", kind.lower(), name, "--grace-period=1")
    if due > context.now:
        grace = dig(obj, "metadata", "deletionGracePeriodSeconds")
        hook = any(dig(c, "lifecycle", "preStop") for c in each(obj, "spec", "containers"))
        what = "its preStop hook or its process has not ended" if hook else "its process has not ended on SIGTERM"
        return (
            f"{what}, and terminationGracePeriodSeconds gives it {grace} s",
            f"If it has no work left, end it: {force}",
        )
    node = dig(obj, "spec", "nodeName") or ""
    return f"the kubelet of {node} has not stopped it{told}", f"Check the node: {kubectl('describe', 'node', node)}"
