"""What one run may read: its own namespace and the linked ones, and what their services are called."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from inquest.evidence.names import POD_SUFFIX, Names

MAX_FOCUS = 40  # Services whose spans and logs one read takes. Coverage lists them, so the rest count as unseen.


class Container(NamedTuple):
    """A container that has run, and so has a log."""

    pod: str
    name: str
    started: float
    """When the older of the runs that the kubelet still has began."""
    restarted: float | None
    """When the previous run ended, if its log is still there."""
    healthy: bool
    ended: float | None
    """When the last run ended, unless it still runs."""
    lost_runs: bool
    """It ran before `started` too, and those logs are gone."""


@dataclass(frozen=True)
class Scope:
    """One namespace."""

    names: Names
    linked: bool = False
    containers: Sequence[Container] = ()

    @property
    def namespace(self) -> str:
        return self.names.namespace

    def qualify(self, name: str) -> str:
        return f"{name}.{self.namespace}" if self.linked else name

    def service(self, name: str) -> str:
        """What Inquest calls the service that telemetry calls `name`."""
        return self.qualify(self.names.service(name) or name.removeprefix(f"{self.namespace}/"))

    def pods(self, *services: str) -> str:
        """A regular expression for the names of the services' pods, past and present."""
        stems = "|".join(escape(workload) for service in services for workload in self.names.workloads(service))
        pattern = f"({stems}){POD_SUFFIX}"
        odd = [pod for pod in self.names.nodes if not re.fullmatch(pattern, pod) and self.names.pod(pod) in services]
        return "|".join([pattern, *map(escape, odd[:MAX_FOCUS])])

    def adopts(self, owner: str | None, name: str) -> bool:
        """Whether the administrator gave this namespace a service's data that names no namespace."""
        return owner == self.namespace or (owner == "*" and self.names.service(name) is not None)


def locate(scopes: Sequence[Scope], subject: str) -> tuple[Scope, str]:
    """The namespace of a service, and its name there."""
    name, _, namespace = subject.rpartition(".")
    return next(((scope, name) for scope in scopes[1:] if scope.namespace == namespace), (scopes[0], subject))


def wanted(scopes: Sequence[Scope], focus: Collection[str] | None) -> list[tuple[Scope, str]]:
    if focus is None:
        return [(scope, service) for scope in scopes for service in sorted(scope.names.services)][:MAX_FOCUS]
    return [locate(scopes, subject) for subject in dict.fromkeys(focus)][:MAX_FOCUS]


def quote(text: str) -> str:
    """A string literal of PromQL, LogQL and TraceQL, which all follow Go."""
    return json.dumps(text, ensure_ascii=False)


def escape(text: str) -> str:
    """A regular expression for exactly this text. Unlike `re.escape`, it leaves hyphens readable."""
    return re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", text)


def one_of(label: str, values: Iterable[str], *, negated: bool = False) -> str:
    first, *others = values = sorted(values)
    equal, like = ("!=", "!~") if negated else ("=", "=~")
    return f"{label}{like}{quote('|'.join(map(escape, values)))}" if others else f"{label}{equal}{quote(first)}"
