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
    gateways,
    nodes,
    policies,
    probes,
    scheduling,
    services,
    startup,
    storage,
    workloads,
)
from inquest.kube.findings import Finding
from inquest.kube.pods import PodCheck
from inquest.kube.survey import Survey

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
    startup.still_starting,
    crashes.restarted,
)

CHECKS: tuple[Callable[[Survey], Iterable[Finding]], ...] = (
    nodes.broken_nodes,
    nodes.evictions,
    nodes.services_unreachable_from_one_node,
    control_plane.system_pods,
    control_plane.controllers_stopped,
    admission.pods_refused,
    admission.full_quotas,
    services.selects_no_pods,
    services.wrong_ports,
    services.moved_ports,
    services.missing_services,
    clients.wrong_addresses,
    clients.wrong_dns_policy,
    policies.blocked_calls,
    gateways.ingress_back_ends,
    gateways.lost_routes,
    databases.refusals,
    storage.cannot_write,
    workloads.scaled_to_zero,
    workloads.failed_jobs,
    workloads.autoscalers,
)
