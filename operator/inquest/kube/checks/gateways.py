"""Requests that are lost at the edge: an Ingress with a wrong back end, or a gateway that no longer knows a route."""

import re
from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches

from inquest.faults import Fault
from inquest.kube.context import DOUBTFUL, LIKELY, MIN_LINES, Context, Line
from inquest.kube.findings import Finding
from inquest.kube.objects import created, dig, each, earliest, edited, listed, part, quote
from inquest.kube.snapshot import containers
from inquest.kube.steps import fix
from inquest.resource.hypothesis import Kind

_REQUEST = r'"(?:GET|POST|PUT|PATCH|DELETE) (/[^ "?]*)\S* HTTP/[\d.]+" (\d{3}) '
_ABANDONED = "499"
"""nginx's status for a client that left, which says nothing about the route."""


def ingress_back_ends(context: Context) -> Iterator[Finding]:
    services = context.all("Service")
    for name, ingress in context.all("Ingress").items() if context.snapshot.complete("Service") else ():
        paths = [path for rule in each(ingress, "spec", "rules") for path in each(rule, "http", "paths")]
        for path in [*paths, {"backend": part(ingress, "spec", "defaultBackend")}]:
            backend, wanted = dig(path, "backend", "service", "name"), part(path, "backend", "service", "port")
            # AWS's load balancer controller keeps such a back end in an annotation.
            if not backend or wanted.get("name") == "use-annotation":
                continue
            ports = each(services.get(backend), "spec", "ports")
            port = wanted.get("number") or wanted.get("name")
            if backend not in services:
                why, meant = "which does not exist", next(iter(get_close_matches(backend, services, 1, 0.8)), backend)
            elif ports and all(port not in (p.get("port"), p.get("name")) for p in ports):
                why, meant = f"on port {port}, and it has only {listed(p.get('port') for p in ports)}", backend
            else:
                continue
            called, since = context.snapshot.called(meant), edited(ingress) or created(ingress)
            yield Finding(
                Kind.SERVICE,
                called,
                Fault.WRONG_ROUTE,
                f"Ingress {name} sends {path.get('path') or '/'} to Service {backend}, {why}",
                context.kubectl("describe", "ingress", name),
                frozenset({called}),
                LIKELY,
                since,
                next_steps=(fix(ingress, "Correct the back end", context.kubectl("edit", "ingress", name)),),
            )


def lost_routes(context: Context) -> Iterator[Finding]:
    """An access log in which every request under a path that names a ready service ends in 404."""
    if len(context.grep(r'HTTP/[\d.]+" 404 ', most=MIN_LINES)) < MIN_LINES:
        return
    answers: dict[tuple[str, str], list[tuple[str, Line]]] = defaultdict(list)
    for line in context.grep(_REQUEST):
        if (request := re.search(_REQUEST, line.text)) and request[2] != _ABANDONED:
            for segment in set(request[1].split("/")[1:4]):
                answers[line.service, segment].append((request[2], line))
    owners = _owners(context)
    for (gateway, segment), seen in answers.items():
        seen.sort(key=lambda answer: answer[1].time or 0)
        last_found = max((index for index, (status, _) in enumerate(seen) if status != "404"), default=-1)
        lost = [line for _, line in seen[last_found + 1 :]]
        owner = owners.get(_plain(segment), set())
        if len(lost) < MIN_LINES or len(owner) != 1 or gateway in owner:
            continue
        yield Finding(
            Kind.SERVICE,
            min(owner),
            Fault.WRONG_ROUTE,
            f"{gateway} gets 404 for every request under /{segment}, though {min(owner)} is ready",
            context.kubectl(
                "logs", context.snapshot.named[gateway][0].ref if gateway in context.snapshot.named else gateway
            ),
            frozenset(owner),
            DOUBTFUL,
            earliest(line.time for line in lost),
            evidence=(f"{len(lost)} in a row, such as: {quote(lost[-1].text)}",),
        )


def _owners(context: Context) -> dict[str, set[str]]:
    """The ready services by what a path may call them: their name or their image's, less a prefix that many share."""
    aliases = {
        (alias, workload.service)
        for workload in context.snapshot.workloads
        for container in containers(workload.spec)[:1]
        for alias in (workload.service, re.split("[:@]", str(container.get("image")).rpartition("/")[2])[0])
        if workload.ready
    }
    prefixes: dict[str, set[str]] = defaultdict(set)
    for alias, service in aliases:
        prefixes[alias.partition("-")[0]].add(service)
    owners = defaultdict(set)
    for alias, service in aliases:
        prefix, _, rest = alias.partition("-")
        owners[_plain(rest if rest and len(prefixes[prefix]) > len(context.snapshot.named) / 2 else alias)].add(service)
    return owners


def _plain(name: str) -> str:
    return re.sub(r"(?<=.)(service|svc|s)$", "", re.sub(r"[-_]", "", name.lower()))
