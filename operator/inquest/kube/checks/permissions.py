"""Workloads whose calls to the Kubernetes API are refused by RBAC."""

import re
from collections.abc import Iterator

from inquest.faults import Fault
from inquest.kube.context import DOUBTFUL, HARM, Context
from inquest.kube.findings import Finding
from inquest.kube.objects import each, earliest, kubectl, quote
from inquest.resource.hypothesis import Kind

_ACCOUNT = r"system:serviceaccount:([a-z0-9.-]+):([a-z0-9.-]+)\W{1,6}cannot"
_REFUSAL = re.compile(
    rf"{_ACCOUNT} (\w+) resource \W{{1,6}}([\w/]+)\W{{1,6}} in API group \W{{1,4}}?([a-z0-9.-]*)\W{{1,4}} "
    r"(?:in the namespace \W{1,6}([a-z0-9-]+)|at the cluster scope)"
)


def refusal(context: Context, line: str) -> tuple[str, tuple[str, ...]] | None:
    """What the API server refused, and how to grant it, if the line tells of a refusal."""
    if not (found := _REFUSAL.search(line)):
        return None
    home, account, verb, resource, group, namespace = found.groups()
    name, _, subresource = resource.partition("/")
    resource = name + (f".{group}" if group else "") + (f"/{subresource}" if subresource else "")
    why = f"ServiceAccount {account} may not {verb} {resource} " + (f"in {namespace}" if namespace else "cluster-wide")
    for binding_name, binding in context.all("RoleBinding").items():
        for subject in each(binding, "subjects"):
            if subject.get("name") == account and subject.get("namespace") not in (None, home):
                why += f"; RoleBinding {binding_name} names the account in namespace {subject['namespace']}"
                return why, (f"Correct its namespace: {context.kubectl('edit', 'rolebinding', binding_name)}",)
    role, scope = f"{account}-{name}", ["-n", namespace] if namespace else []
    kind, verbs = "role" if namespace else "clusterrole", "get,list,watch" if verb in ("list", "watch") else verb
    grant = kubectl(*scope, "create", kind, role, f"--verb={verbs}", f"--resource={resource}")
    bind = kubectl(*scope, "create", f"{kind}binding", role, f"--{kind}={role}", f"--serviceaccount={home}:{account}")
    return why, (f"If it should have that right, grant it: {grant} && {bind}",)


def refused_calls(context: Context) -> Iterator[Finding]:
    """A process that keeps running. Some ask for more than they need, so it matters only if one asks about it."""
    for name, lines in context.still_logged(context.grep(_ACCOUNT), _ACCOUNT).items():
        if name in context.snapshot.named and (found := refusal(context, lines[-1].text)):
            workload = context.snapshot.named[name][0]
            yield Finding(
                Kind.SERVICE,
                name,
                Fault.ACCESS_FORBIDDEN,
                f"the Kubernetes API refuses {workload}: {found[0]}",
                context.kubectl("logs", workload.ref, "--tail=50"),
                frozenset({name}),
                HARM if context.matters(name) and len(lines) > 1 else DOUBTFUL,
                earliest(line.time for line in lines),
                outage=False,
                evidence=(f"Log: {quote(lines[-1].text)}",),
                next_steps=found[1],
            )
