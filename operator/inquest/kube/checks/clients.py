"""Workloads that are set up to call the wrong place. They look well, and their callees go quiet."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache

from inquest.faults import Fault
from inquest.kube.addresses import LOCAL, Address, is_ip
from inquest.kube.changes import rollouts
from inquest.kube.checks.services import moved_away, other_ports
from inquest.kube.context import DOUBTFUL, HARM, LIKELY, ODDITY, OUTAGE, Context, cite
from inquest.kube.findings import Change, ClientError, Complaint, Finding
from inquest.kube.objects import created, each, listed
from inquest.kube.revisions import differences, revisions, template_of
from inquest.kube.snapshot import Workload
from inquest.kube.steps import edit
from inquest.resource.hypothesis import Kind

TYPO = 0.8
"""How alike two names must be for one to pass for a slip of the other: about one letter in five."""


def wrong_addresses(context: Context) -> Iterator[Finding]:
    for service, addresses in context.addresses.items() if context.snapshot.complete("Service") else ():
        for address in addresses:
            if not address.workload.pods or not (
                found := _wrong_port(context, address) or _wrong_host(context, address)
            ):
                continue
            why, weight = found
            target = context.directory.resolve(address.host) or address.host
            heard = [complaint for complaint in context.by(service) if complaint.target == target]
            missed = bool(heard) or (target not in context.snapshot.named and context.missed(target))
            field = address.where if address.where.startswith("env") else "args|command"
            fresh = _brought(context, address.workload, field)
            # An address may be unused, or an optional one of which the client complains all day.
            signs = (
                missed
                + bool(fresh or (missed and not address.workload.ready))
                + (weight >= LIKELY)
                + bool(fresh and not address.workload.ready)
            )
            weight = (OUTAGE if missed else LIKELY) if signs > 1 else DOUBTFUL if signs else weight
            statement = f"{address.workload} has {address.where} pointing at {address}, {why}"
            yield _finding(context, address.workload, Fault.WRONG_ADDRESS, statement, weight, heard, fresh)


def wrong_dns_policy(context: Context) -> Iterator[Finding]:
    for workload in context.snapshot.workloads:
        policy, servers = (
            workload.spec.get("dnsPolicy") or "ClusterFirst",
            each(workload.spec, "dnsConfig", "nameservers"),
        )
        if policy == "None":
            why = f"dnsPolicy None and the name server {listed(servers)}"
        elif policy == "Default" or (policy == "ClusterFirst" and workload.spec.get("hostNetwork")):
            why = "dnsPolicy Default" if policy == "Default" else "hostNetwork without ClusterFirstWithHostNet"
        else:
            continue
        heard = context.by(workload.service, ClientError.LOOKUP)
        heard = [c for c in heard if policy == "None" or context.directory.service_object(c.target)]
        searches = any("svc." in domain for domain in each(workload.spec, "dnsConfig", "searches"))
        needs = any(context.directory.service_object(name) for name in context.callees.get(workload.service, ()))
        unready = any(pod.active and not pod.ready for pod in workload.pods)
        if workload.pods and (heard or (not searches and (needs or (unready and policy == "None")))):
            weight = OUTAGE if heard else HARM if unready else DOUBTFUL
            statement = f"{workload} cannot look up the cluster's names: it has {why}"
            rollout = _brought(context, workload, "dnsPolicy|dnsConfig|hostNetwork")
            yield _finding(context, workload, Fault.WRONG_DNS_POLICY, statement, weight, heard, rollout)


def _wrong_port(context: Context, address: Address) -> tuple[str, float] | None:
    if not (ports := other_ports(context, address)) or moved_away(context, address):
        return None
    return f"and Service {address.host} has only port {listed(ports)}", LIKELY


def _wrong_host(context: Context, address: Address) -> tuple[str, float] | None:
    host, service = address.host, address.workload.service
    if (
        context.directory.service_object(host)
        or host in context.snapshot.names.services
        or host in context.snapshot.pods
    ):
        return None
    called = {other.host for other in context.addresses[service]} | {service}
    services = context.all("Service")

    def fitting(names: Iterable[str]) -> list[str]:
        ports = {name: [port.get("port") for port in each(services.get(name), "spec", "ports")] for name in names}
        return [
            name for name in ports if name in services and name not in called and address.port in (None, *ports[name])
        ]

    # CART_SERVICE_ADDR is named for cart, cart-service or cartservice.
    words = re.findall(r"[a-z0-9]+", address.where.partition(" ")[2].lower())
    named = [joint.join(words[:length]) for length in range(1, len(words)) for joint in ("-", "")]
    if "." in host or is_ip(host) or host in LOCAL:
        # What is outside the namespace cannot be seen from here, and may be as right as its namesake.
        if any(complaint.no_such_host and complaint.target == host for complaint in context.by(service)):
            return "and DNS answers that there is no such host", DOUBTFUL
        namesake = fitting(named if is_ip(host) or host in LOCAL else [host.rpartition(".")[0]])
        return (f"not at Service {namesake[0]}", 2 * ODDITY) if namesake else None
    if meant := fitting([*_alike(host, tuple(services)), *named]):
        return f"which matches no Service; {meant[0]} comes close", LIKELY
    return "which matches no Service", ODDITY / 3


@lru_cache(maxsize=256)
def _alike(host: str, names: tuple[str, ...]) -> list[str]:
    akin = [name for name in names if host.startswith(f"{name}-") or name.startswith(f"{host}-")]
    return [*get_close_matches(host, names, cutoff=TYPO), *akin]


def _brought(context: Context, workload: Workload, fields: str) -> Change | None:
    """The latest rollout, if it changed one of the fields, which stand with `|` between them."""
    templates = [template_of(revision) for revision in revisions(workload)[-2:]]
    changed = {what.rpartition(" ")[0] for what in differences(*templates)} if len(templates) == 2 else set()
    return next(reversed(rollouts(context.snapshot, workload)), None) if changed & {*fields.split("|")} else None


def _finding(
    context: Context,
    workload: Workload,
    fault: Fault,
    statement: str,
    weight: float,
    heard: list[Complaint],
    rollout: Change | None,
) -> Finding:
    since = rollout.time if rollout else created(workload.obj)
    step = edit(context.snapshot, workload, "Correct it")
    return Finding(
        Kind.SERVICE,
        workload.service,
        fault,
        statement,
        context.kubectl("get", workload.ref, "-o", "yaml"),
        frozenset({workload.service}),
        weight,
        since,
        outage=weight >= HARM,
        never_worked=bool(heard) and len(revisions(workload)) < 2,
        evidence=(*([f"It began when {rollout.statement}"] if rollout else []), *cite(heard)),
        next_steps=(*(rollout.next_steps if rollout else ()), step),
    )
