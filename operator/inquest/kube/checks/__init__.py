"""Every check of Kubernetes state. To add one, write a function and list it here.

A pod check says why one pod does not serve, or returns None. Any other check yields findings.
"""

from collections.abc import Callable, Iterable

from inquest.kube.checks import (
    admission,
    clients,
    control_plane,
    crashes,
    databases,
    deletions,
    error_logs,
    gateways,
    jobs,
    listeners,
    nodes,
    permissions,
    policies,
    probes,
    rollouts,
    routes,
    scheduling,
    services,
    startup,
    storage,
    usage,
    waiting,
    workloads,
)
from inquest.kube.context import DOUBTFUL, Context
from inquest.kube.findings import Finding
from inquest.kube.pods import PodCheck, pod_findings

# In the order of a pod's life. The first that explains the pod wins.
POD_CHECKS: tuple[PodCheck, ...] = (
    nodes.on_a_broken_node,
    storage.claim_unbound,
    control_plane.never_considered,
    scheduling.unschedulable,
    startup.missing_configuration,
    startup.image_not_pulled,
    storage.mount_fails,
    crashes.out_of_memory,
    startup.cannot_start,
    probes.killed_by_probe,
    crashes.crash_loop,
    probes.never_ready,
    waiting.init_never_ends,
    waiting.not_ready,
    crashes.restarted,
)

CHECKS: tuple[Callable[[Context], Iterable[Finding]], ...] = (
    nodes.broken_nodes,
    nodes.evictions,
    nodes.services_unreachable_from_one_node,
    control_plane.system_pods,
    control_plane.controllers_stopped,
    admission.pods_refused,
    admission.full_quotas,
    services.selects_no_pods,
    services.selects_too_much,
    services.wrong_ports,
    listeners.closed_ports,
    services.moved_ports,
    services.missing_services,
    clients.wrong_addresses,
    clients.wrong_dns_policy,
    policies.blocked_calls,
    gateways.ingress_back_ends,
    gateways.lost_routes,
    routes.ingress_classes,
    routes.gateway_routes,
    routes.load_balancers,
    routes.manual_endpoints,
    databases.refusals,
    storage.cannot_write,
    workloads.scaled_to_zero,
    storage.failed_volumes,
    workloads.autoscalers,
    jobs.failed_jobs,
    jobs.stuck_jobs,
    jobs.jobs_not_started,
    deletions.stuck_deletions,
    deletions.stuck_namespace,
    deletions.blocking_budgets,
    permissions.refused_calls,
    usage.asked_measures,
)


def run_checks(context: Context) -> list[Finding]:
    """The specific checks, and then the general ones for whatever those left unexplained."""
    found = [*pod_findings(context, POD_CHECKS), *(finding for check in CHECKS for finding in check(context))]
    explained = {victim for finding in found if finding.weight >= DOUBTFUL for victim in finding.victims}
    found += [*waiting.pods_missing(context, explained), *rollouts.stuck_rollouts(context, explained)]
    if not any(finding.weight > DOUBTFUL and finding.victims & context.needed for finding in found):
        found += error_logs.steady_errors(context)
    return found
