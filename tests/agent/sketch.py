"""A system of five services, sketched as a recording: each test says only how its requests go wrong."""

import json
import random
from collections import defaultdict
from dataclasses import dataclass, field

import pyarrow as pa

from inquest.agent.inquiry import Inquiry
from inquest.evidence.recording import Manifest, Recording
from inquest.evidence.tables import Evidence, conform
from inquest.resource.base import moment
from inquest.resource.spec import Spec
from inquest.settings import Settings

START = 1_800_000_000
ONSET, NOTICED, END = 300, 340, 460
STEP = 10
CALLS = {"web": ["search", "orders"], "orders": ["stock", "billing"]}
CLIENTS = {"stock": "SELECT count FROM items WHERE id = ?", "billing": "INSERT INTO bills VALUES (?)"}
"""Who uses the database `db`, which sends no spans, where a sketch has one."""
SERVICES = ["web", "search", "orders", "stock", "billing"]


@dataclass
class Trouble:
    """What happens to one service between `start` and `end`."""

    fails: float = 0.0
    slow: float = 0.0
    transit: float = 0.0
    unreachable: str = ""
    """What its callers log, with {} for its name."""
    strays: bool = False
    """It skips its usual last line, and logs an error instead."""
    bypassed: bool = False
    """Something else answers in its place, and its callers fail on that."""
    hides: bool = False
    """It answers with success though its calls fail."""
    logs: str = ""
    exception: str = ""
    """What its failures say."""
    timeout: float = 0.0
    """Seconds after which it gives up on a call."""
    queries: int = 1
    """Statements for each request, if it uses the database."""
    query_time: float = 0.0
    query_error: str = ""
    hangs: bool = False
    """Its requests never end, so it sends no span."""
    pod: int | None = None
    """The only one of its replicas that is affected."""
    gauges: dict = field(default_factory=dict)
    start: float = ONSET
    end: float = END


class Sketch:
    def __init__(self, troubles, seed=0, *, database=False, rollouts=None):
        """`rollouts` gives the time from which a service runs on new pods."""
        self.troubles, self.random, self.database, self.rollouts = (
            troubles,
            random.Random(seed),
            database,
            rollouts or {},
        )
        self.called = defaultdict(list)
        self.spans, self.logs, self.served = [], [], defaultdict(list)
        for tick in range(2 * END):
            self.serve("web", tick / 2, f"t{tick}", None)

    def trouble(self, service, time):
        trouble = self.troubles.get(service)
        return trouble if trouble and trouble.start <= time < trouble.end else Trouble()

    def span(self, service, time, trace, parent, kind, peer=None):
        span = {
            "time": time,
            "trace_id": trace,
            "span_id": f"s{len(self.spans)}",
            "parent_id": parent,
            "service": service,
        }
        pod = f"{service}-{'r2' if time >= self.rollouts.get(service, END) else 'r1'}-{int(trace[1:]) % 2}"
        self.spans.append(span | {"pod": pod, "operation": "GET" if peer else "handle", "kind": kind, "peer": peer})
        return self.spans[-1]

    def log(self, service, time, trace, line):
        self.logs.append({"time": time, "service": service, "trace_id": trace, "line": line})

    def serve(self, service, time, trace, parent):
        trouble, span = self.trouble(service, time), self.span(service, time, trace, parent, "server")
        trouble = trouble if trouble.pod in (None, int(trace[1:]) % 2) else Trouble()
        self.log(service, time + 1e-4, trace, f"INFO request {trace} received")
        now, failed = time + 0.005 * self.random.lognormvariate(0, 0.2) + trouble.slow, False
        if self.random.random() < trouble.fails:
            failed = True
            span["message"] = trouble.exception or None
            self.log(service, now, trace, "ERROR ledger entry is corrupt")
        for _ in range(trouble.queries if self.database and service in CLIENTS and not failed else 0):
            query = self.span(service, now, trace, span["span_id"], "client", "db")
            failed, took = bool(trouble.query_error), 0.002 * self.random.lognormvariate(0, 0.2) + trouble.query_time
            query.update(duration=took, statement=CLIENTS[service], error=failed, message=trouble.query_error or None)
            now += took
        for callee in [] if failed else CALLS.get(service, []):
            theirs, call = self.trouble(callee, now), self.span(service, now, trace, span["span_id"], "client", callee)
            if theirs.unreachable:
                self.log(service, now, trace, f"ERROR {theirs.unreachable.format(callee)}")
                took, broke = 0.001, True
            elif theirs.bypassed:
                took, broke = 0.001, False
            elif theirs.hangs:
                took, broke, call["message"] = 0.4, True, "Read timed out"
            else:
                took, broke = self.serve(callee, now + 0.001 + theirs.transit, trace, call["span_id"])
            call.update(duration=took + 0.002 + theirs.transit, error=broke)
            if 0 < trouble.timeout < call["duration"]:
                call.update(duration=trouble.timeout, error=(broke := True), message="Read timed out")
            self.called[service, callee, int(time // STEP + 1) * STEP].append(call)
            now, failed = now + call["duration"], failed or (broke and not trouble.hides)
            if theirs.bypassed:
                failed, span["exception"] = True, "DecodeError"
                break
        if trouble.logs:
            self.log(service, now, trace, trouble.logs)
        if not failed:
            self.log(service, now, trace, "ERROR no price is known" if trouble.strays else "INFO answer sent")
        span.update(duration=now - time + 1e-4, error=failed)
        self.served[service, int(time // STEP + 1) * STEP].append(span)
        return span["duration"], failed

    def metrics(self):
        for time in range(STEP, END + 1, STEP) if self.database else ():
            values = {"db_connections": 8, "db_lock_waits": 0, "queue_length": 0, **self.trouble("db", time - 1).gauges}
            values = {name: value(time) if callable(value) else value for name, value in values.items()}
            for metric, value in values.items():
                labels = '{"group": "stock"}' if metric == "queue_length" else None
                yield {"time": time, "service": "db", "metric": metric, "value": value, "labels": labels}
        for service in SERVICES:
            for time in range(STEP, END + 1, STEP):
                spans = self.served[service, time]
                values = {"requests": len(spans) / STEP, "cpu": 0.03 * self.random.uniform(0.9, 1.1), "memory": 1e8}
                if spans:
                    values["error_ratio"] = sum(span["error"] for span in spans) / len(spans)
                    values["latency_mean"] = sum(span["duration"] for span in spans) / len(spans)
                values |= {"network_tx": 5e3, **self.trouble(service, time - 1).gauges}
                values = {name: value(time) if callable(value) else value for name, value in values.items()}
                yield from ({"time": time, "service": service, "metric": m, "value": v} for m, v in values.items())

    def edges(self):
        """Each edge as its client sees it, as a mesh reports."""
        for (caller, callee, time), calls in self.called.items():
            values = {"requests": len(calls) / STEP, "error_ratio": sum(call["error"] for call in calls) / len(calls)}
            values["latency_mean"] = sum(call["duration"] for call in calls) / len(calls)
            yield from (
                {"time": time, "service": caller, "peer": callee, "metric": m, "value": v} for m, v in values.items()
            )


def table(name, rows):
    rows = [row | {"time": round((START + row["time"]) * 1e6)} if "time" in row else row for row in rows]
    columns = {column: [row.get(column) for row in rows] for column in {column for row in rows for column in row}}
    return conform(name, pa.table(columns))


def record(
    troubles,
    tables=("metrics", "spans", "logs"),
    *,
    service="web",
    noticed=NOTICED,
    gaps=(),
    seed=0,
    symptom=None,
    mesh=False,
    world=None,
    **options,
):
    """`world` gives Kubernetes' state, and `mesh` adds metrics by edge."""
    sketch = Sketch(troubles, seed, **options)
    edges = [{"caller": caller, "callee": callee} for caller, callees in CALLS.items() for callee in callees]
    rows = {
        "metrics": [*sketch.metrics(), *(sketch.edges() if mesh else ())],
        "spans": sketch.spans,
        "logs": sketch.logs,
        "calls": edges,
    }
    spec = Spec(service=service, symptom=symptom, started_at=moment(START + noticed) if noticed else None)
    manifest = Manifest(format=1, namespace="sketch", start=moment(START), end=moment(START + END), spec=spec)
    evidence = Evidence(**{name: table(name, rows[name]) for name in tables}, gaps=tuple(gaps))
    if world:
        manifest = manifest.model_copy(update={"namespace": "shop"})
        evidence += Evidence(objects=snapshot(world, END))
    return Recording(manifest, evidence)


def snapshot(world, time):
    rows = [
        {
            "time": time,
            "kind": kind,
            "namespace": body["metadata"].get("namespace"),
            "name": name,
            "body": json.dumps(body),
        }
        for (kind, name), body in world.objects.items()
    ]
    return table("objects", rows)


def inquire(recording, **options):
    return Inquiry(recording.manifest.spec, recording, Settings(), **options)


def diagnose(*arguments, **options):
    return inquire(record(*arguments, **options)).finish()


def causes(diagnosis):
    return {(cause.name, cause.fault) for cause in diagnosis.causes}
