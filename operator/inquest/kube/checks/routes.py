"""Routes that lead nowhere: ingress classes, Gateway API routes, load balancers and hand-made endpoints."""

from collections.abc import Iterator
from dataclasses import replace

from inquest.faults import Fault
from inquest.kube.context import DOUBTFUL, LASTING, LIKELY, Context
from inquest.kube.findings import Finding
from inquest.kube.objects import Json, created, dig, each, edited, listed, name_of, part, quote
from inquest.kube.pods import finding_about
from inquest.kube.steps import fix, patch

_DEFAULT = "ingressclass.kubernetes.io/is-default-class"
_FROM_OUTSIDE = (
    r"ingress|route|gateway|outside|external|public|internet|load.?balancer|40[34]|50[23]|reach|address|\.\w"
)


def ingress_classes(context: Context) -> Iterator[Finding]:
    classes = context.all("IngressClass")
    for ingress in context.all("Ingress").values() if context.snapshot.complete("IngressClass") else ():
        wanted = dig(ingress, "spec", "ingressClassName")
        annotated = dig(ingress, "metadata", "annotations", "kubernetes.io/ingress.class")
        default = any(dig(found, "metadata", "annotations", _DEFAULT) == "true" for found in classes.values())
        # A controller that serves an Ingress gives it an address, whatever its class.
        if each(ingress, "status", "loadBalancer", "ingress") or (wanted or annotated) in classes:
            continue
        if wanted or annotated:
            why = f"asks for the ingress class {wanted or annotated}, which does not exist"
        elif not default:
            why = "names no ingress class, and none is the default"
        else:
            why = "names no ingress class, and has no address"
        why += f"; the cluster has {listed(classes)}" if classes else "; the cluster has no IngressClass"
        step = "Install an ingress controller."
        if classes:
            step = patch(
                context.snapshot, ingress, "Use a class that exists", {"spec": {"ingressClassName": min(classes)}}
            )
        paths = [path for rule in each(ingress, "spec", "rules") for path in each(rule, "http", "paths")]
        backends = [*(path.get("backend") for path in paths), dig(ingress, "spec", "defaultBackend")]
        services = [dig(backend, "service", "name") for backend in backends]
        yield from _unserved(context, ingress, services, why, step, certain=bool(wanted and classes))


def gateway_routes(context: Context) -> Iterator[Finding]:
    for route in (*context.all("HTTPRoute").values(), *context.all("GRPCRoute").values()):
        refs = [ref for rule in each(route, "spec", "rules") for ref in each(rule, "backendRefs")]
        local = [ref for ref in refs if ref.get("kind") in (None, "Service") and _is_local(context, ref)]
        step = fix(route, "Correct the route", context.kubectl("edit", route["kind"].lower(), name_of(route)))
        if why := _wrong_backend(context, local) or _refused(context, route):
            certain = "no controller" not in why
            yield from _unserved(context, route, [ref.get("name") for ref in local], why, step, certain=certain)


def load_balancers(context: Context) -> Iterator[Finding]:
    for name, service in context.all("Service").items():
        if dig(service, "spec", "type") == "LoadBalancer" and not each(service, "status", "loadBalancer", "ingress"):
            warnings = [event.message for event in context.snapshot.events("Service", service) if event.warning]
            why = "has no external address: " + (quote(warnings[-1]) if warnings else "no load balancer answers for it")
            step = "Check the cluster's load balancer controller, and its pool or quota of addresses."
            found = _unserved(context, service, [name], why, step, certain=False)
            yield from (finding for finding in found if warnings or context.question.about(finding.name))


def manual_endpoints(context: Context) -> Iterator[Finding]:
    """A Service without a selector is usual. It is at fault only if it is needed and leads nowhere."""
    for name, service in context.all("Service").items() if context.snapshot.complete("EndpointSlice") else ():
        spec, slices = part(service, "spec"), context.snapshot.slices.get(name, [])
        if spec.get("selector") or spec.get("type") == "ExternalName" or spec.get("clusterIP") == "None":
            continue
        wanted = {port.get("name") or "" for port in each(spec, "ports")}
        offered = {port.get("name") or "" for piece in slices for port in each(piece, "ports")}
        if offered and wanted and wanted.isdisjoint(offered) and name in context.needed:
            why = f"names its port {listed(map(repr, wanted))}, and its EndpointSlice has {listed(map(repr, offered))}"
        elif context.missed(name) and not any(piece.get("endpoints") for piece in slices):
            why = "has no selector, and no EndpointSlice gives it an address"
        else:
            continue
        label = f"kubernetes.io/service-name={name}"
        step = f"Give it an EndpointSlice with the label {label} and the same port names as the Service."
        query, since = context.kubectl("get", "endpointslices", "-l", label), edited(service) or created(service)
        found = finding_about(name, Fault.WRONG_ROUTE, f"Service {name} {why}", query, LIKELY, since, [step])
        yield replace(found, victims=found.victims | context.callers.get(name, set()))


def _wrong_backend(context: Context, refs: list[Json]) -> str | None:
    for ref in refs if context.snapshot.complete("Service") else ():
        if (service := context.all("Service").get(ref.get("name") or "")) is None:
            return f"sends requests to Service {ref.get('name')}, which does not exist"
        ports = [port.get("port") for port in each(service, "spec", "ports")]
        if ports and ref.get("port") not in (None, *ports):
            return f"sends requests to port {ref['port']} of Service {ref['name']}, which has only {listed(ports)}"
    return None


def _refused(context: Context, route: Json) -> str | None:
    for parent in each(route, "status", "parents"):
        if failing := _failing(parent, "Accepted", "ResolvedRefs"):
            return f"is refused by Gateway {dig(parent, 'parentRef', 'name')}: {failing}"
    parents = [ref for ref in each(route, "spec", "parentRefs") if ref.get("kind") in (None, "Gateway")]
    for ref in parents if context.snapshot.complete("Gateway") else ():
        gateway = context.all("Gateway").get(ref.get("name") or "")
        if _is_local(context, ref) and gateway is None:
            return f"names Gateway {ref.get('name')}, which does not exist in its namespace"
        if _is_local(context, ref) and (failing := _failing(part(gateway, "status"), "Accepted", "Programmed")):
            return f"is attached to Gateway {ref.get('name')}, which does not work: {failing}"
    if parents and not each(route, "status", "parents"):
        return f"names Gateway {listed(ref.get('name') for ref in parents)}, and no controller has accepted it"
    return None


def _failing(status: Json, *kinds: str) -> str | None:
    failing = (c for c in each(status, "conditions") if c.get("type") in kinds and c.get("status") != "True")
    return next((quote(f"{c.get('reason')}: {c.get('message') or ''}") for c in failing), None)


def _is_local(context: Context, ref: Json) -> bool:
    return ref.get("namespace") in (None, context.snapshot.namespace)


def _unserved(
    context: Context, obj: Json, backends: list[str | None], why: str, step: str, *, certain: bool
) -> Iterator[Finding]:
    """It is told of the service that was asked about, if that is behind it, or else of the first one."""
    names = [context.directory.resolve(name or "") for name in (*backends, name_of(obj))]
    services = list(dict.fromkeys(filter(None, names))) or [name_of(obj)]
    name = context.question.subject if context.question.subject in services else services[0]
    since = edited(obj) or created(obj)
    asked = context.question.about(name, _FROM_OUTSIDE) and context.now - (since or 0) >= LASTING
    query = context.kubectl("describe", obj["kind"].lower(), name_of(obj))
    statement, weight = f"{obj['kind']} {name_of(obj)} {why}", LIKELY if certain or asked else DOUBTFUL - 0.15
    found = finding_about(name, Fault.WRONG_ROUTE, statement, query, weight, since, [step])
    yield replace(found, victims=frozenset(services), outage=False)
