"""A few log lines that a snapshot keeps in the containers' states, so that they are there however old they are.

A container that ended, or that runs without getting anywhere, gets its last lines as the `message` of its state, as
`FallbackToLogsOnError` would give them. A server gets the lines of its start that say where it listens, as `listens`.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence.redaction import redact
from inquest.evidence.tables import Gap
from inquest.sources.kubernetes import Gone, Kubernetes
from inquest.sources.objects import Object
from inquest.sources.scope import Scope

LAST_LINES = 200  # Enough to reach the root cause above a Java stack trace and a shutdown.
LAST_BYTES = 8192  # What is kept of them, without the stack frames.
FIRST_BYTES = 8192  # A server says early where it listens.
MAX_READS = 16  # Of last lines, and as many of first lines.
PODS_A_SERVICE = 2  # Replicas fail alike.
_LISTENS = re.compile(r"(?i)listen|running (?:on|at)|serving|\bbound\b|\bbind|started (?:on|at|server)|local: +http")
_FRAME = re.compile(r"\s+at \S|\s+\.\.\. \d+ |\t/")


class Read(NamedTuple):
    row: int
    pod: Object
    container: str
    state: Object
    field: str
    """Where the lines go: `message` for the last ones, `listens` for the first."""
    previous: bool = False


def with_log_excerpts(
    kubernetes: Kubernetes, table: pa.Table, scopes: Sequence[Scope]
) -> tuple[pa.Table, tuple[Gap, ...]]:
    reads: list[Read] = []
    used: Counter[str] = Counter()
    for scope in scopes:
        for service, row, pod in _pods(table, scope):
            found = [read for read in _reads(row, pod) if used[read.field] < MAX_READS]
            if found and used[key := f"{service}/{found[0].field}"] < PODS_A_SERVICE:
                reads += found
                used.update([key, *(read.field for read in found)])

    def fetch(read: Read) -> None:
        last = read.field == "message"
        limits = {"tailLines": LAST_LINES, "limitBytes": 1 << 21} if last else {"limitBytes": FIRST_BYTES}
        params = {"container": read.container, "previous": read.previous, **limits}
        body = kubernetes.log(read.pod["metadata"]["namespace"], read.pod["metadata"]["name"], params)
        lines = redact(body.decode(errors="replace")).splitlines()
        kept = [line for line in lines if (not _FRAME.match(line) if last else _LISTENS.search(line))]
        read.state[read.field] = "\n".join(kept)[-LAST_BYTES:]

    errors = [error for error in kubernetes.kubelets.each(fetch, reads) if error and not isinstance(error, Gone)]
    unread = "The first and last lines of some containers cannot be read."
    gaps = tuple(Gap("logs", f"{unread} {error}", unset=True) for error in errors[:1])
    changed = {read.row: read.pod for read in reads if read.state.get(read.field)}
    if not changed:
        return table, gaps
    mask = pa.array([row in changed for row in range(len(table))])
    bodies = pa.array([orjson.dumps(changed[row]) for row in sorted(changed)], pa.string())
    return table.set_column(4, "body", pc.replace_with_mask(table["body"].combine_chunks(), mask, bodies)), gaps


def statuses(pod: Object) -> list[Object]:
    status = pod.get("status") or {}
    return [*(status.get("initContainerStatuses") or []), *(status.get("containerStatuses") or [])]


def state_of(status: Object, which: str, name: str) -> Object:
    return (status.get(which) or {}).get(name) or {}


def _pods(table: pa.Table, scope: Scope) -> list[tuple[str, int, Object]]:
    """The pods with an unhealthy container, the newest first. Then one pod of each other service, and Jobs' pods."""
    unhealthy = {container.pod for container in scope.containers if not container.healthy}
    samples = {scope.names.pod(container.pod): container.pod for container in scope.containers if container.healthy}
    names = pa.array([*unhealthy, *samples.values()], pa.string())
    here = pc.and_(pc.equal(table["kind"], "Pod"), pc.equal(table["namespace"], scope.namespace))
    rows = pc.indices_nonzero(pc.and_(here, pc.is_in(table["name"], names)).combine_chunks()).to_pylist()
    pods = [(row, orjson.loads(table["body"][row].as_py())) for row in rows]
    pods.sort(
        key=lambda found: (
            found[1]["metadata"]["name"] in unhealthy,
            found[1]["metadata"].get("creationTimestamp", ""),
        ),
        reverse=True,
    )
    return [(scope.qualify(scope.names.pod(pod["metadata"]["name"])), row, pod) for row, pod in pods]


def _reads(row: int, pod: Object) -> Iterator[Read]:
    spec = pod.get("spec") or {}
    containers = {container.get("name"): container for container in spec.get("containers") or ()}
    finite = spec.get("restartPolicy") in ("Never", "OnFailure")
    for status in statuses(pod):
        name, container = status["name"], containers.get(status["name"])
        running, ended = state_of(status, "state", "running"), state_of(status, "state", "terminated")
        end = ended or state_of(status, "lastState", "terminated")
        done = end.get("exitCode") == 0 and (finite or (container is None and not running))
        if end and not done and not end.get("message"):
            yield Read(row, pod, name, end, "message", previous=not ended)
        if running and (finite or not status.get("ready")):
            yield Read(row, pod, name, running, "message")
        # A probe that passes has shown that the server can be reached.
        if running and container and not finite and not (status.get("ready") and _probed(container)):
            yield Read(row, pod, name, running, "listens")


def _probed(container: Object) -> bool:
    probes = (container.get(kind) or {} for kind in ("readinessProbe", "livenessProbe", "startupProbe"))
    return any(probe.keys() & {"httpGet", "tcpSocket", "grpc"} for probe in probes)
