"""Addresses: which service stands behind one, and which ones a workload is configured to call."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pyarrow.compute as pc

from inquest.evidence.tables import Evidence
from inquest.kube.objects import Json, dig, each
from inquest.kube.snapshot import Snapshot, Workload, containers

HOST = r"[A-Za-z0-9][A-Za-z0-9.-]{0,252}"
_ADDRESS = re.compile(
    rf"://(?:[^/@\s]{{0,256}}@|/)?(?P<host>{HOST})(?::(?P<port>\d{{1,5}}))?(?![\w$@{{(-])"
    rf"|(?<![\w./$-])(?P<bare>{HOST}):(?P<its_port>\d{{2,5}})(?![\w.:@-])"
)
# libpq's and ADO.NET's connection strings, and the host options of database clients.
_KEYWORD = re.compile(
    rf"(?i)(?:(?:^|[\s;\"'])(?:host|server|data source)=(?:tcp:)?|\s--host[ =]|\bnslookup |\bnc (?:-\w+ (?:\d+ )?)+"
    rf"|\b(?:psql|pg_\w+|pgbench|mysql\w*|mariadb\S*|redis-\w+)\b[^|;&\n]{{0,200}}? -h ?)({HOST})(?![\w$:({{-])"
)
_NAMES_A_HOST = re.compile(
    r"(?i)(?:^(?:pg)?|[_.-])(host(?:name)?|addr(?:ess)?|server|endpoint|url|uri|broker|upstream)s?$"
)
_NOT_A_CALL = re.compile(r"(?i)no_proxy|listen|bind|advertise|allowed|origin|image|public|external")
_IP = re.compile(r"\d{1,3}(\.\d{1,3}){3}|[0-9a-f]*:[0-9a-f:]*")
LOCAL = frozenset({"localhost", "127.0.0.1", "0.0.0.0", "::1", "::"})


@dataclass(frozen=True)
class Address:
    """An address in a workload's configuration."""

    workload: Workload
    where: str
    """The field, such as "env CART_ADDR"."""
    host: str
    port: int | None
    in_cluster: bool = False
    """It is written with the cluster's domain, so it is a Service even if its namespace cannot be read."""

    def __str__(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host


def is_ip(host: str) -> bool:
    return bool(_IP.fullmatch(host))


class Directory:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._cluster_ips = {
            ip: name
            for name, service in snapshot.all("Service").items()
            for ip in [dig(service, "spec", "clusterIP"), *each(service, "spec", "clusterIPs")]
            if ip and ip != "None"
        }

    def shorten(self, address: str) -> str:
        """The host without its port and the cluster's domain: `name` here, `name.namespace` elsewhere."""
        host = address.lower().rpartition("://")[2].lstrip("/").partition("/")[0]
        if host.startswith("["):
            return host[1:].partition("]")[0]
        host = (host.partition(":")[0] if host.count(":") == 1 else host).rstrip(".")
        labels = host.split(".")
        if "svc" in labels[2:4]:
            labels = labels[: labels.index("svc", 2)][-2:]
        elif len(labels) in (2, 3) and labels[1] in self._snapshot.all("Service") and labels[0] in self._snapshot.pods:
            return labels[1]
        if len(labels) == 2 and labels[1] == self._snapshot.namespace:
            return labels[0]
        return ".".join(labels)

    def service_object(self, address: str) -> str | None:
        """The name of the Service object that the address stands for."""
        host = self.shorten(address)
        return host if host in self._snapshot.all("Service") else self._cluster_ips.get(host)

    def resolve(self, address: str) -> str | None:
        host, names = self.shorten(address), self._snapshot.names
        if found := names.address(self._cluster_ips.get(host, host)):
            return found
        local = next((name for name in (names.workload(host), names.pod(host)) if name in names.services), None)
        return local or self._resolve_elsewhere(host)

    @cached_property
    def configured(self) -> list[Address]:
        """Every address in env values and arguments."""
        found = (address for workload in self._snapshot.workloads for address in self._addresses(workload))
        return list(dict.fromkeys(found))

    @cached_property
    def elsewhere(self) -> frozenset[str]:
        """The services of other namespaces that are linked or that a workload here calls, as `name.namespace`."""
        linked = self._snapshot.linked
        called = {a.host for a in self.configured if a.in_cluster and a.host.partition(".")[2] not in ("", *linked)}
        return frozenset(called | {f"{name}.{there}" for there in linked for name in linked[there].names.services})

    def configured_at(self, caller: str, port: int) -> str | None:
        """The one Service of another namespace that the caller is set up to call on this port."""
        hosts = {a.host for a in self.configured if a.workload.service == caller and a.port == port and a.in_cluster}
        hosts = {found for host in hosts if (found := self.resolve(host)) in self.elsewhere}
        return hosts.pop() if len(hosts) == 1 else None

    def callees(self, telemetry: Evidence) -> dict[str, set[str]]:
        """What each service is known to call, by its configuration and its telemetry."""
        pairs = {(address.workload.service, address.host) for address in self.configured}
        calls, spans = telemetry.calls, telemetry.spans
        for callers, peers in ((calls["caller"], calls["callee"]), (spans["service"], spans["peer"])):
            joined = pc.unique(pc.binary_join_element_wise(callers, peers, "\n")).drop_null()
            pairs |= {pair.partition("\n")[::2] for pair in joined.to_pylist()}
        found: dict[str, set[str]] = {}
        for caller, callee in ([self.resolve(name) or name for name in pair] for pair in pairs):
            if caller != callee:
                found.setdefault(caller, set()).add(callee)
        return found

    def _resolve_elsewhere(self, host: str) -> str | None:
        for there, snapshot in self._snapshot.linked.items():
            name = host if is_ip(host) else host.removesuffix(f".{there}") if host.endswith(f".{there}") else None
            if name and (found := snapshot.names.address(name)):
                return f"{found}.{there}"
        return host if host in self.elsewhere else None

    def _addresses(self, workload: Workload) -> Iterator[Address]:
        for container in containers(workload.spec):
            for where, host, port in _hosts(container):
                if not host.isdigit() and host.lower() not in ("true", "false"):
                    number = int(port) if port and port.isdecimal() else None
                    yield Address(workload, where, self.shorten(host), number, "svc" in host.split(".")[2:4])


def _hosts(container: Json) -> Iterator[tuple[str, str, str | None]]:
    """The field, host and port of each address."""
    env = {str(v.get("name")): str(v["value"]) for v in each(container, "env") if v.get("value")}
    fields = [(f"env {name}", name, value) for name, value in env.items()]
    words = [str(word) for word in (*each(container, "command"), *each(container, "args"))]
    for word in words:
        flag, _, value = word.partition("=") if word.startswith("-") else ("", "", word)
        fields.append((f"argument {flag}" if flag else "the command", flag, value))
    for where, key, value in fields:
        if _NOT_A_CALL.search(key):
            continue
        value = _expand(value, env) if "$(" in value else value
        for found in _ADDRESS.finditer(value) if ":" in value else ():
            yield where, found["host"] or found["bare"], found["port"] or found["its_port"]
        if "=" in value and where.startswith("env"):
            yield from ((where, host, None) for host in _KEYWORD.findall(value))
        elif (named := _NAMES_A_HOST.search(key)) and re.fullmatch(HOST, value):
            yield where, value, env.get(f"{key[: named.start(1)]}PORT") if named.start(1) else None
    yield from (("the command", host, None) for host in _KEYWORD.findall(_expand(" ".join(words), env)))


def _expand(value: str, env: dict[str, str]) -> str:
    return re.sub(r"\$\((\w+)\)", lambda found: env.get(found[1], found[0]), value)
