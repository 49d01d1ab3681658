"""What the cluster's state and its services' logs say, in the form that triage and the verifier use."""

from dataclasses import dataclass
from enum import StrEnum

from inquest.faults import Fault
from inquest.resource.hypothesis import Kind


@dataclass(frozen=True)
class Finding:
    """A mechanism in Kubernetes' state that keeps something from working."""

    kind: Kind
    name: str
    fault: str
    statement: str
    """One clause with no full stop, down to the field: "Service inventory selects no pods"."""
    query: str
    """The kubectl command that shows it."""
    victims: frozenset[str]
    """The services that it directly keeps from working, the culprit included if it is one."""
    weight: float
    """From 0 to 1: 0.9 or more for an explained outage, 0.5 or more for real harm, less for a mere oddity."""
    since: float | None = None
    """When it began, by the objects' own timestamps. None if they do not say."""
    outage: bool = True
    """The victims cannot serve. False if they still do, as when old replicas outlive a stuck rollout."""
    never_worked: bool = False
    """It has been so since the workload was created."""
    settling: bool = False
    """An ordinary rollout or start-up could look like this for a while, so a second read alone proves nothing."""
    evidence: tuple[str, ...] = ()
    next_steps: tuple[str, ...] = ()
    """Steps particular to these objects, the likeliest fix first. The runbook adds the general ones."""
    lasting: bool = False
    """The objects' own timestamps show that it has lasted for minutes, so a second read need not wait long."""


class ChangeKind(StrEnum):
    ROLLOUT = "rollout"
    CONFIG = "config"
    SCALE = "scale"
    JOB = "job"


@dataclass(frozen=True)
class Change:
    """Something that was done to the cluster. On its own it is never a cause."""

    time: float
    services: frozenset[str]
    statement: str
    """One clause: "Deployment cart rolled out revision 4: env CACHE_TTL changed"."""
    fault: Fault | None
    """The name for a problem in these services that begins with it, such as BadRollout."""
    next_steps: tuple[str, ...] = ()
    """The first one undoes it."""
    kind: ChangeKind = ChangeKind.ROLLOUT
    difference: tuple[str, ...] = ()
    """What differs: "image cart:1 became cart:2", "env CACHE_TTL changed". Never the value of a variable."""
    by: str | None = None
    """What made it, such as helm, kubectl-edit or an autoscaler. None if the objects do not say."""


class ClientError(StrEnum):
    REFUSED = "refused"
    TIMED_OUT = "timed out"
    LOOKUP = "failed lookup"
    CERTIFICATE = "bad certificate"
    RESET = "reset"
    UNAVAILABLE = "unavailable"


@dataclass(frozen=True)
class Complaint:
    """Log lines in which a client says that it cannot reach something."""

    caller: str
    target: str
    """A service's name where the address resolves to one, else the host as logged."""
    error: ClientError
    times: tuple[float, ...]
    """One for each line that has a time."""
    count: int
    example: str
    answered: bool = False
    """The target did answer, with a server error."""
    no_such_host: bool = False
    """DNS answered that the name does not exist. So the name is wrong, and DNS works."""
