"""What a client span called: the service behind the address if there is one, or else the bare host."""

import re
from collections.abc import Sequence

from inquest.sources.scope import Scope

MAX_HOST = 253
_ADDRESS = re.compile(r"(?:[\w+.-]+:///?)?(?:[^/]*@)?(?:\[(?P<v6>[^\]]+)\]|(?P<host>[^/:?#]*))(?::(?P<port>\d+))?")
_THIS_MACHINE = ("localhost", "127.0.0.1", "0.0.0.0", "::1")


def split(address: str) -> tuple[str, str | None]:
    """The host and the port of a URL or an address."""
    match = _ADDRESS.match(address)
    if not match or re.fullmatch(r"[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*", address):
        return address[:MAX_HOST], None
    return (match["v6"] or match["host"]).rstrip(".")[:MAX_HOST], match["port"]


def local_port(address: str) -> str | None:
    """Among processes that share a machine, only the port tells who was called."""
    host, port = split(address)
    return port if host in _THIS_MACHINE else None


def resolve(scopes: Sequence[Scope], caller: Scope, address: str) -> str | None:
    host, _ = split(address)
    if service := caller.names.address(host) or caller.names.service(host):
        return caller.qualify(service)
    inside, in_cluster = re.subn(r"\.svc(\..*)?$", "", host)
    *names, last = inside.split(".")
    for scope in scopes:
        if names and last == scope.namespace:
            return scope.qualify(scope.names.address(names[-1]) or names[-1])
        if not host[:1].isalpha() and (service := scope.names.address(host)):
            return scope.qualify(service)
    if len(names) == 1 and names[0] in caller.names.nodes and (service := caller.names.address(last)):
        return caller.qualify(service)  # One pod of a headless Service.
    return (f"{names[-1]}.{last}" if in_cluster and names else host) or None
