"""Databases that are up and still turn their clients away. They say so in words that few other programs use."""

import re
from collections import defaultdict
from collections.abc import Iterator

from inquest.faults import Fault
from inquest.kube.complaints import client_error
from inquest.kube.context import DOUBTFUL, HARM, MIN_LINES, SHARED, Context, Line
from inquest.kube.findings import ClientError, Finding
from inquest.kube.objects import condition, each, earliest, listed, quote, when
from inquest.kube.snapshot import Pod, Workload
from inquest.resource.hypothesis import Kind

REFUSALS = {
    Fault.CONNECTIONS_EXHAUSTED: (
        r"too many connections|too many clients|remaining connection slots|max number of clients reached"
        r"|max_user_connections"
    ),
    Fault.DATABASE_READ_ONLY: (
        r"--(?:super-)?read-only option|in a read-only transaction|write against a read only|NotWritablePrimary"
    ),
    Fault.CREDENTIALS_REJECTED: (
        r"access denied for user|password authentication failed|WRONGPASS|NOAUTH |ER_ACCESS_DENIED"
        r"|login was refused|SaslAuthenticationException|MongoSecurityException|login failed for user '"
    ),
}
_WORDING = {
    Fault.CONNECTIONS_EXHAUSTED: "has no connections left",
    Fault.DATABASE_READ_ONLY: "refuses writes",
    Fault.CREDENTIALS_REJECTED: "rejects the logins",
}
# For each kind of server: its images, and what its clients' errors mention.
_PRODUCTS = (
    (r"mysql|mariadb|percona", r"mysql|mariadb|communications link|too many connections|read-only option|denied for"),
    (
        r"postgres|pgbouncer|spilo",
        r"postgres|psql|psycopg|pq: |too many clients|connection slots|read-only transaction",
    ),
    (r"redis|valkey", r"redis|max number of clients|against a read only|wrongpass|noauth"),
    (r"mongo", r"mongo|notwritableprimary"),
    (r"rabbitmq", r"rabbitmq|amqp|login was refused"),
)


def refusals(context: Context) -> Iterator[Finding]:
    found = context.grep("|".join(REFUSALS.values()))
    servers = {w.service: w for w in context.snapshot.workloads if _product(w)} if found else {}
    for fault, pattern in REFUSALS.items():
        heard = context.still_logged(found, pattern)
        # Any server logs a bad login now and then; only its clients can tell that it matters.
        own = {n for n in heard if n in servers and fault is not Fault.CREDENTIALS_REJECTED}
        clients: dict[str, list[str]] = defaultdict(list)
        for name in sorted(heard.keys() - servers.keys()):
            for server in _servers(context, name, heard[name][-1].text, servers, own):
                clients[server].append(name)
        for server in sorted({*own, *clients}):
            lines = [line for name in (server, *clients[server]) for line in heard.get(name, ())]
            if len(lines) >= MIN_LINES and (fault is not Fault.CREDENTIALS_REJECTED or len(clients[server]) > 1):
                yield _finding(context, servers[server], fault, clients[server], lines)
        for name in sorted(heard.keys() - servers.keys()) if fault is Fault.CREDENTIALS_REJECTED else ():
            if len(heard[name]) >= MIN_LINES and name in context.snapshot.named:
                yield _finding(context, context.snapshot.named[name][0], fault, [], heard[name])


def overwhelmed(lines: list[str]) -> bool:
    """Whether a client's lines say that its database takes no more connections or writes, which is not its fault."""
    faults = (Fault.CONNECTIONS_EXHAUSTED, Fault.DATABASE_READ_ONLY)
    return any(re.search(REFUSALS[fault], line, re.I) for fault in faults for line in lines)


def misaddressed(context: Context, pod: Pod, lines: list[str], since: float | None) -> str | None:
    """The database that a crashing client cannot connect to although it has been ready all along, if there is one."""
    text = "\n".join(lines).lower()
    if not {ClientError.REFUSED, ClientError.LOOKUP} & set(map(client_error, lines)):
        return None
    if any(complaint.target not in context.snapshot.named for complaint in context.by(pod.workload.service)):
        return None
    servers = [w for w in context.snapshot.workloads if (product := _product(w)) and re.search(product, text)]
    servers = [w for w in servers if w.service in context.callees.get(pod.workload.service, ())] or servers
    ready_since = [when(condition(p.obj, "Ready"), "lastTransitionTime") or 0 for w in servers for p in w.pods]
    steady = all(w.ready >= (w.desired or 1) and w is not pod.workload for w in servers)
    if servers and steady and max(ready_since, default=0) <= (since or context.now):
        return listed(workload.service for workload in servers)
    return None


def _product(workload: Workload) -> str | None:
    """What clients' errors mention, if the workload is a database or a broker."""
    images = [str(c.get("image")) for c in each(workload.spec, "containers")[:1]]
    names = [image.rpartition("/")[2].partition(":")[0] for image in images if "exporter" not in image]
    return next((words for image, words in _PRODUCTS for name in names if re.search(image, name)), None)


def _servers(context: Context, client: str, text: str, servers: dict[str, Workload], own: set[str]) -> set[str]:
    """The servers that a client's line can be about. Its address is often in a Secret, so there may be several."""
    fitting = {name for name, workload in servers.items() if re.search(_product(workload) or "", text, re.I)}
    return fitting & context.callees.get(client, set()) or fitting & own or fitting


def _finding(context: Context, workload: Workload, fault: Fault, clients: list[str], lines: list[Line]) -> Finding:
    name = workload.service
    if _product(workload):
        statement = f"{name} {_WORDING[fault]}" + (f" for {listed(clients)}" if clients else "")
        certain = any(line.service == name for line in lines) or any(
            name in context.callees.get(c, ()) for c in clients
        )
        weight = SHARED if clients and certain else HARM if certain else DOUBTFUL
    else:
        statement, weight = f"{name} has its login rejected: {quote(lines[-1].text)}", DOUBTFUL
        weight = HARM - 0.05 if context.matters(name) else weight
    examples = {line.service: line for line in lines}
    return Finding(
        Kind.SERVICE,
        name,
        fault,
        statement,
        context.kubectl("logs", workload.ref, "--tail=50"),
        frozenset({name, *clients}),
        weight,
        earliest(line.time for line in lines),
        outage=bool(clients),
        evidence=tuple(f"{service} logs: {quote(line.text)}" for service, line in list(examples.items())[:3]),
    )
