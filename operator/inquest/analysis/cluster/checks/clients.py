"""Workloads that are set up to call the wrong place. They look well, and their callees go quiet."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from inquest.analysis.cluster.addresses import LOCAL, Address, is_ip
from inquest.analysis.cluster.changes import mend, revisions
from inquest.analysis.cluster.objects import created, dig, each, listed
from inquest.analysis.cluster.snapshot import Workload
from inquest.analysis.cluster.survey import DOUBTFUL, HARM, LIKELY, ODDITY, OUTAGE, Survey, cite
from inquest.analysis.findings import ClientError, Complaint, Finding
from inquest.faults import Fault
from inquest.resource.hypothesis import Kind

TYPO = 0.8
"""How alike two names must be for one to pass for a slip of the other: about one letter in five."""


def wrong_addresses(survey: Survey) -> Iterator[Finding]:
    for service, addresses in survey.addresses.items() if survey.snapshot.complete("Service") else ():
        for address in addresses:
            if not address.workload.pods or not (found := _wrong_port(survey, address) or _wrong_host(survey, address)):
                continue
            why, weight = found
            target = survey.directory.resolve(address.host) or address.host
            heard = [complaint for complaint in survey.by(service) if complaint.target == target]
            rollout = survey.rollout(address.workload, _configured(address.workload))
            fresh = rollout is not None and address.where.removeprefix("argument ") in rollout.statement
            # An address that is not there may be an optional one, for which the client complains all day.
            if heard and (fresh or weight >= DOUBTFUL):
                weight = OUTAGE
            elif fresh or heard:
                weight = LIKELY if weight >= DOUBTFUL or (fresh and not address.workload.ready) else DOUBTFUL
            statement = f"{address.workload} has {address.where} pointing at {address}, {why}"
            yield _finding(survey, address.workload, Fault.WRONG_ADDRESS, statement, weight, heard)


def wrong_dns_policy(survey: Survey) -> Iterator[Finding]:
    for workload in survey.snapshot.workloads:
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
        heard = survey.by(workload.service, ClientError.LOOKUP)
        heard = [c for c in heard if policy == "None" or survey.directory.service_object(c.target)]
        searches = any("svc." in domain for domain in each(workload.spec, "dnsConfig", "searches"))
        needs = any(survey.directory.service_object(name) for name in survey.callees.get(workload.service, ()))
        unwell = any(pod.active and not pod.ready for pod in workload.pods)
        if workload.pods and (heard or (not searches and (needs or (unwell and policy == "None")))):
            weight = OUTAGE if heard else HARM if unwell else DOUBTFUL
            statement = f"{workload} cannot look up the cluster's names: it has {why}"
            yield _finding(survey, workload, Fault.WRONG_DNS_POLICY, statement, weight, heard)


def _wrong_port(survey: Survey, address: Address) -> tuple[str, float] | None:
    name = survey.directory.service_object(address.host)
    spec = dig(survey.all("Service").get(name or ""), "spec") or {}
    ports = {port.get("port") for port in each(spec, "ports")}
    direct = spec.get("clusterIP") == "None" or spec.get("type") == "ExternalName"
    if not ports or direct or address.port is None or address.port in ports:
        return None
    return f"and Service {name} has only port {listed(ports)}", LIKELY


def _wrong_host(survey: Survey, address: Address) -> tuple[str, float] | None:
    host, service = address.host, address.workload.service
    if survey.directory.service_object(host) or host in survey.snapshot.names.services or host in survey.snapshot.pods:
        return None
    called = {other.host for other in survey.addresses[service]} | {service}
    stem, words = host.partition(".")[0], re.sub(r"[^a-z0-9]", "", address.where.lower())
    best, likeness = None, 0.0
    for name, candidate in survey.all("Service").items():
        if name in called or address.port not in (None, *(p.get("port") for p in each(candidate, "spec", "ports"))):
            continue
        matcher = SequenceMatcher(None, stem, name)
        ratio = matcher.ratio() if matcher.real_quick_ratio() >= TYPO and matcher.quick_ratio() >= TYPO else 0.0
        akin = stem.startswith(f"{name}-") or name.startswith(f"{stem}-") or re.sub(r"\W", "", name) in words
        if (ratio := max(ratio, TYPO * akin)) > likeness:
            best, likeness = name, ratio
    elsewhere = "." in host or is_ip(host) or host in LOCAL
    if best and likeness >= TYPO:
        # A host outside the namespace cannot be seen from here, and may be as right as its namesake.
        why = f"not at Service {best}" if elsewhere else f"which matches no Service; {best} comes close"
        return why, ODDITY * 2 if elsewhere else LIKELY
    return None if elsewhere else ("which matches no Service", ODDITY / 3)


def _configured(workload: Workload) -> float | None:
    """When the workload's pods got their present template."""
    return next((created(revision) for revision in revisions(workload)[-1:]), None) or created(workload.obj)


def _finding(
    survey: Survey, workload: Workload, fault: Fault, statement: str, weight: float, heard: list[Complaint]
) -> Finding:
    since = _configured(workload)
    rollout = survey.rollout(workload, since)
    step = mend(workload.obj, "Correct it", survey.kubectl("edit", workload.ref))
    return Finding(
        Kind.SERVICE,
        workload.service,
        fault,
        statement,
        survey.kubectl("get", workload.ref, "-o", "yaml"),
        frozenset({workload.service}),
        weight,
        since,
        outage=weight >= HARM,
        never_worked=bool(heard) and len(revisions(workload)) < 2,
        evidence=(*([f"It began when {rollout.statement}"] if rollout else []), *cite(heard)),
        next_steps=(*(rollout.next_steps if rollout else ()), step),
    )
