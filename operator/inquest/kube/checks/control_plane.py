"""The control plane and the cluster's add-ons, known by their pods, their Leases and the work left undone."""

from collections.abc import Iterator

from inquest.faults import Fault
from inquest.kube.checks.nodes import is_control_plane, node_finding
from inquest.kube.checks.scheduling import verdict
from inquest.kube.context import DOUBTFUL, HARM, SHARED, Context, Problem, cite
from inquest.kube.findings import ClientError, Finding
from inquest.kube.objects import Json, condition, dig, each, edited, kubectl, labels_of, latest, when
from inquest.kube.pods import harm
from inquest.kube.snapshot import Pod
from inquest.resource.hypothesis import Kind

IDLE = 30.0
"""The scheduler and the controllers act, and renew their Leases, within seconds; a new leader takes over in 15."""
CLUSTER_DNS = "kube-dns"
"""The label and the Service of the cluster's DNS have this name whichever server is behind them."""


def never_considered(context: Context, pod: Pod) -> Problem | None:
    waited = context.now - (pod.born or context.now)
    if pod.node or waited < IDLE or each(pod.spec, "schedulingGates") or verdict(context, pod) is not None:
        return None
    unseen = f"pod {pod.name} has waited {waited:.0f} s with no verdict"
    if (scheduler := pod.spec.get("schedulerName") or "default-scheduler") != "default-scheduler":
        return Problem(Fault.UNSCHEDULABLE, f"{pod.workload} asks for scheduler {scheduler}, and {unseen}")
    renewed = _renewed(context, "kube-scheduler")
    if renewed and context.now - renewed < IDLE:
        return None
    return _down(context, "kube-scheduler", Fault.SCHEDULER_DOWN, f"the scheduler is not working: {unseen}")


def controllers_stopped(context: Context) -> Iterator[Finding]:
    renewed = _renewed(context, "kube-controller-manager")
    if renewed is None or context.now - renewed < 2 * IDLE:
        return
    for workload in context.snapshot.workloads:
        generation = dig(workload.obj, "metadata", "generation") or 0
        behind = generation > (dig(workload.obj, "status", "observedGeneration") or 0)
        missing = context.snapshot.complete("Pod") and sum(pod.active for pod in workload.pods) < (
            workload.desired or 0
        )
        if workload.desired is not None and (behind or missing):
            statement = f"the controller manager is not working: nothing acts on {workload}"
            problem = _down(context, "kube-controller-manager", Fault.CONTROLLER_MANAGER_DOWN, statement)
            yield harm(context, workload, problem, latest([renewed, edited(workload.obj)]), "")


def system_pods(context: Context) -> Iterator[Finding]:
    """kube-proxy and the cluster's DNS, where they run as pods."""
    dns = []
    for name, pod in _system(context, "Pod").items():
        ready, node = condition(pod, "Ready"), dig(pod, "spec", "nodeName")
        since = when(ready, "lastTransitionTime")
        if labels_of(pod).get("k8s-app") == CLUSTER_DNS:
            dns.append((ready.get("status"), since))
        node_ready = condition(context.all("Node").get(node, {}), "Ready").get("status") == "True"
        if name.startswith("kube-proxy") and ready.get("status") == "False" and node_ready:
            hosted = frozenset(p.workload.service for p in context.snapshot.pods.values() if p.node == node)
            heard = [complaint for service in sorted(hosted) for complaint in context.by(service)]
            statement = f"kube-proxy on Node {node} is down, so its pods' routes to Services go stale"
            problem = Problem(Fault.KUBE_PROXY_DOWN, statement, cite(heard), since=since)
            yield node_finding(node, problem, hosted, SHARED if heard else DOUBTFUL)
    if dns and all(status == "False" for status, _ in dns) and context.snapshot.complete("kube-system/Pod"):
        heard = [
            complaint
            for complaint in context.complaints
            if complaint.error is ClientError.LOOKUP and not complaint.no_such_host
        ]
        yield Finding(
            Kind.SERVICE,
            CLUSTER_DNS,
            Fault.DNS_FAILURE,
            f"none of the {len(dns)} pods of the cluster's DNS is ready",
            kubectl("-n", "kube-system", "get", "pods", "-l", f"k8s-app={CLUSTER_DNS}"),
            frozenset(context.snapshot.named),
            SHARED if heard else HARM,
            latest(since for _, since in dns),
            evidence=cite(heard),
        )


def _system(context: Context, kind: str) -> dict[str, Json]:
    found = context.all(kind, elsewhere=context.snapshot.namespace != "kube-system")
    return {name: obj for name, obj in found.items() if dig(obj, "metadata", "namespace") == "kube-system"}


def _renewed(context: Context, component: str) -> float | None:
    return when(_system(context, "Lease").get(component), "spec", "renewTime")


def _down(context: Context, component: str, fault: Fault, statement: str) -> Problem:
    """The culprit is the node that runs the component, or the component itself where a provider hides that node."""
    holder = (dig(_system(context, "Lease").get(component), "spec", "holderIdentity") or "").partition("_")[0]
    hosts = (
        [holder]
        if holder in context.all("Node")
        else [n for n, o in context.all("Node").items() if is_control_plane(o)]
    )
    renewed = _renewed(context, component)
    return Problem(
        fault,
        statement,
        (f"Lease {component} was last renewed {context.now - renewed:.0f} s ago",) if renewed else (),
        culprit=(Kind.NODE, hosts[0]) if len(hosts) == 1 else (Kind.EXTERNAL, component),
        query=kubectl("-n", "kube-system", "get", "lease", component, "-o", "yaml"),
    )
