"""NetworkPolicies that block a known call. Not every cluster enforces them, so callers must agree."""

from collections import defaultdict
from collections.abc import Iterator

from inquest.faults import Fault
from inquest.kube.changes import governed
from inquest.kube.context import DOUBTFUL, ODDITY, OUTAGE, Context, cite
from inquest.kube.findings import ClientError, Finding
from inquest.kube.objects import Json, created, each, edited, labels_of, listed, name_of, part, selects
from inquest.kube.snapshot import Workload
from inquest.kube.steps import fix
from inquest.resource.hypothesis import Kind

DNS_PORT = 53


def blocked_calls(context: Context) -> Iterator[Finding]:
    # Policies only add to one another, so one that is missing from the list may be the one that allows the call.
    if not context.snapshot.complete("NetworkPolicy"):
        return
    ruling: dict[tuple[Workload, str], list[Json]] = defaultdict(list)
    for policy in context.all("NetworkPolicy").values():
        spec = part(policy, "spec")
        directions = spec.get("policyTypes") or ["Ingress", *(["Egress"] if spec.get("egress") else [])]
        for workload in governed(context.snapshot, policy):
            for direction in directions:
                ruling[workload, direction.lower()].append(policy)

    for (workload, direction), policies in ruling.items():
        rules = [rule for policy in policies for rule in each(policy, "spec", direction)]
        name, inward = workload.service, direction == "ingress"
        peers = (context.callers if inward else context.callees).get(name, set()) & context.snapshot.named.keys()
        blocked = {
            peer for peer in peers if not _allowed(context, rules, workload, context.snapshot.named[peer][0], inward)
        }
        heard = [c for c in (context.about(name) if inward else context.by(name)) if {c.caller, c.target} & blocked]
        if not inward and not any(_opens(rule, {DNS_PORT, "dns"}) for rule in rules):
            lookups = context.by(name, ClientError.LOOKUP)
            blocked, heard = blocked | ({"DNS"} if peers or lookups else set()), heard + lookups
        if not blocked:
            continue
        policy = max(policies, key=lambda policy: edited(policy) or created(policy) or 0)
        since = edited(policy) or created(policy)
        # Most network plug-ins drop the packets, so an old policy does not explain a refusal.
        heard = [c for c in heard if context.recent(since) or c.error in (ClientError.TIMED_OUT, ClientError.LOOKUP)]
        way = f"from {listed(blocked)} to {name}" if inward else f"from {name} to {listed(blocked)}"
        yield Finding(
            Kind.SERVICE,
            name,
            Fault.NETWORK_POLICY_BLOCKS,
            f"NetworkPolicy {name_of(policy)} allows no {direction} {way}",
            context.kubectl("describe", "networkpolicy", name_of(policy)),
            frozenset({name}),
            (OUTAGE if context.recent(since) else OUTAGE - 0.3)
            if heard
            else DOUBTFUL
            if context.recent(since)
            else ODDITY / 3,
            since,
            outage=bool(heard),
            evidence=cite(heard),
            next_steps=(fix(policy, "Allow the calls", context.kubectl("edit", "networkpolicy", name_of(policy))),),
        )


def _allowed(context: Context, rules: list[Json], workload: Workload, peer: Workload, inward: bool) -> bool:
    server = workload if inward else peer
    declared = [port for container in each(server.spec, "containers") for port in each(container, "ports")]
    ports = {port.get(field) for port in declared for field in ("containerPort", "name")} - {None}
    return any(
        (not ports or _opens(rule, ports))
        and (not (parties := each(rule, "from" if inward else "to")) or any(_is(context, p, peer) for p in parties))
        for rule in rules
    )


def _opens(rule: Json, ports: set[object]) -> bool:
    return not each(rule, "ports") or any(
        opened.get("port") in (None, port)
        or (isinstance(port, int) and opened.get("endPort") and opened["port"] <= port <= opened["endPort"])
        for opened in each(rule, "ports")
        for port in ports
    )


def _is(context: Context, party: Json, peer: Workload) -> bool:
    """Whether a rule's peer may be this workload. What cannot be told counts as allowed."""
    namespace = context.all("Namespace").get(context.snapshot.namespace)
    here = namespace is None or selects(part(party, "namespaceSelector"), labels_of(namespace))
    return here and selects(part(party, "podSelector"), labels_of(peer.template))
