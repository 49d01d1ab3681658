"""What a failing container's own words say is wrong, and the step that would put it right."""

import re
from dataclasses import dataclass
from difflib import get_close_matches

from inquest.faults import Fault
from inquest.kube.addresses import LOCAL, is_ip
from inquest.kube.checks import databases, permissions
from inquest.kube.complaints import NO_SUCH_HOST, client_error, failed_host
from inquest.kube.context import Context
from inquest.kube.findings import ClientError
from inquest.kube.objects import dig, each, part
from inquest.kube.snapshot import Pod, containers
from inquest.kube.steps import edit, patch
from inquest.resource.hypothesis import Kind

_SIGNS = (
    (Fault.PORT_CONFLICT, r"already in use|EADDRINUSE", "its port is taken", "Give one of the two another port"),
    (
        Fault.CREDENTIALS_REJECTED,
        databases.REFUSALS[Fault.CREDENTIALS_REJECTED],
        "its login is rejected",
        "Give it the credentials that the server expects now",
    ),
    (
        Fault.DISK_FULL,
        r"no space left on device|ENOSPC(?!: system limit)|disk quota exceeded|disk (?:is )?full"
        r"|(?:low|little|insufficient|enough|out of|no)(?: free)? disk.space",
        "its disk is full",
        "Free space on its volume, or enlarge the volume",
    ),
    (
        Fault.OUT_OF_MEMORY,
        r"OutOfMemoryError|heap out of memory|runtime: out of memory",
        "its heap is full",
        "Raise the runtime's heap size, and the memory limit with it",
    ),
    (
        Fault.PERMISSION_DENIED,
        r"(?:bind|listen)\b.{0,80}(?:permission denied|EACCES)",
        "its user may not use the port",
        "Use a port above 1023, or add the capability NET_BIND_SERVICE",
    ),
    (
        Fault.PERMISSION_DENIED,
        r"read-only file system|EROFS",
        "it writes to a read-only file system",
        "Mount a writable volume, such as an emptyDir, at that path",
    ),
    (
        Fault.PERMISSION_DENIED,
        r"permission denied(?! for (?:table|schema|database|relation))|EACCES|not permitted",
        "its user lacks a permission",
        "Match runAsUser and fsGroup to the owner of the files",
    ),
)


@dataclass(frozen=True)
class Cause:
    fault: Fault
    why: str
    """A clause that follows "because"."""
    line: str
    steps: tuple[str, ...]
    culprit: tuple[Kind, str] | None = None
    """If absent, the pod's own service."""


def explain(context: Context, pod: Pod, container: str, lines: list[str], error: str) -> Cause | None:
    """`error` is the line that tells most. The others count too, the last one first."""
    for line in filter(None, [error, *reversed(lines)]):
        if (
            cause := _service_link(context, pod, line)
            or _refused(context, line)
            or _sign(context, pod, container, line)
        ):
            return cause
    return _own_peers(context, pod, error) or _failed_call(context, pod, error)


def _service_link(context: Context, pod: Pod, line: str) -> Cause | None:
    """The kubelet sets NAME_PORT=tcp://ADDRESS:PORT for each Service, where programs expect a number."""
    found = re.search(r"tcp://(\d+\.\d+\.\d+\.\d+)", line)
    name = found and context.directory.service_object(found[1])
    if not name or pod.spec.get("enableServiceLinks") is False or client_error(line):
        return None
    variable = f"{name.upper().replace('-', '_')}_PORT"
    step = edit(context.snapshot, pod.workload, f"Set enableServiceLinks to false, or set {variable}")
    if pod.workload.kind in ("Deployment", "StatefulSet", "DaemonSet") and pod.workload.obj:
        change = {"spec": {"template": {"spec": {"enableServiceLinks": False}}}}
        step = patch(context.snapshot, pod.workload.obj, "Turn these variables off", change)
    why = f"Kubernetes sets {variable} to a tcp:// address, as a Service is called {name}"
    return Cause(Fault.CRASH_LOOP, why, line, (step,))


def _refused(context: Context, line: str) -> Cause | None:
    found = permissions.refusal(context, line)
    return Cause(Fault.ACCESS_FORBIDDEN, found[0], line, found[1]) if found else None


def _sign(context: Context, pod: Pod, container: str, line: str) -> Cause | None:
    for fault, pattern, why, remedy in _SIGNS:
        if re.search(pattern, line, re.I):
            holder = _port_holder(pod, container, line) if fault is Fault.PORT_CONFLICT else None
            claims = [dig(volume, "persistentVolumeClaim", "claimName") for volume in each(pod.spec, "volumes")]
            step = edit(context.snapshot, pod.workload, remedy)
            if fault is Fault.DISK_FULL and (claim := next(filter(None, claims), None)):
                step = f"{remedy}: {context.kubectl('edit', 'pvc', claim)}"
            return Cause(fault, holder or why, line, (step,))
    return None


def _own_peers(context: Context, pod: Pod, line: str) -> Cause | None:
    """A pod that is ready only once it has found its peers cannot find them while DNS lists only ready pods."""
    for name, service in context.all("Service").items() if client_error(line) is ClientError.LOOKUP else ():
        hides = dig(service, "spec", "clusterIP") == "None" and not dig(service, "spec", "publishNotReadyAddresses")
        if hides and pod in context.snapshot.selected(name) and re.search(rf"(?<![\w-]){re.escape(name)}\b", line):
            step = patch(context.snapshot, service, "Publish them", {"spec": {"publishNotReadyAddresses": True}})
            why = f"its peers have no DNS names until they are ready, as Service {name} lacks publishNotReadyAddresses"
            return Cause(Fault.CRASH_LOOP, why, line, (step,))
    return None


def _failed_call(context: Context, pod: Pod, line: str) -> Cause | None:
    service, error = pod.workload.service, client_error(line)
    host = error and failed_host(line, service, context.directory, context.callees.get(service, ()))
    if not host and NO_SUCH_HOST.search(line):
        # Some clients do not say which name they looked up. It can only be one that no Service here has.
        hosts = {a.host for a in context.addresses.get(service, ()) if not context.directory.service_object(a.host)}
        hosts = {name for name in hosts - LOCAL if not is_ip(name)}
        host = hosts.pop() if len(hosts) == 1 else None
    if not host or is_ip(host) or context.directory.service_object(host):
        return None
    if NO_SUCH_HOST.search(line):
        if host in context.snapshot.named:
            return None  # It is there, and lacks a Service.
        near = get_close_matches(host.partition(".")[0], context.all("Service").keys() - {service}, 1)
        why = f"the host {host} does not exist" + (f" (Service {near[0]} comes close)" if near else "")
        where = next((f" in {a.where}" for a in context.addresses.get(service, ()) if a.host == host), "")
        return Cause(Fault.WRONG_ADDRESS, why, line, (edit(context.snapshot, pod.workload, f"Correct {host}{where}"),))
    if host in context.snapshot.names.services or error is ClientError.LOOKUP or "." not in host:
        return None
    kind = Kind.SERVICE if context.directory.resolve(host) else Kind.EXTERNAL
    if error is ClientError.CERTIFICATE:
        step = f"Renew the certificate of {host}, or give {pod.workload} the authority that signed it."
        return Cause(Fault.CERTIFICATE_INVALID, f"it rejects the certificate of {host}", line, (step,), (kind, host))
    step = f"Check that {host} is up, and that no firewall lies between it and the cluster."
    return Cause(Fault.UNREACHABLE, f"it cannot reach {host}", line, (step,), (kind, host))


def _port_holder(pod: Pod, container: str, line: str) -> str | None:
    """What else in the pod claims the container's port."""
    own = {str(port.get("containerPort")) for port in each(pod.container(container), "ports")}
    claims = {f"container {c.get('name')}": str(c) for c in containers(pod.spec) if c.get("name") != container}
    claims |= {f"annotation {key}": str(text) for key, text in part(pod.obj, "metadata", "annotations").items()}
    for port in sorted(own & set(re.findall(r"\d+", line)) or own):
        holders = [holder for holder, text in claims.items() if re.search(rf"\b{port}\b", text)]
        if holders:
            return f"{holders[-1]} claims its port {port} too"
    return "its port is taken on the node, whose network it shares" if pod.spec.get("hostNetwork") else None
