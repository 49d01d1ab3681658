"""A system of five services, sketched as a recording: each test says only how its requests go wrong."""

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
    hides: bool = False
    """It answers with success though its calls fail."""
    logs: str = ""
    gauges: dict = field(default_factory=dict)
    start: float = ONSET
    end: float = END


class Sketch:
    def __init__(self, troubles, seed=0):
        self.troubles, self.random = troubles, random.Random(seed)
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
        self.spans.append(
            span | {"pod": f"{service}-0", "operation": "GET" if peer else "handle", "kind": kind, "peer": peer}
        )
        return self.spans[-1]

    def log(self, service, time, trace, line):
        self.logs.append({"time": time, "service": service, "trace_id": trace, "line": line})

    def serve(self, service, time, trace, parent):
        trouble, span = self.trouble(service, time), self.span(service, time, trace, parent, "server")
        self.log(service, time + 1e-4, trace, f"INFO request {trace} received")
        now, failed = time + 0.005 * self.random.lognormvariate(0, 0.2) + trouble.slow, False
        if self.random.random() < trouble.fails:
            failed = True
            self.log(service, now, trace, "ERROR ledger entry is corrupt")
        for callee in [] if failed else CALLS.get(service, []):
            theirs, call = self.trouble(callee, now), self.span(service, now, trace, span["span_id"], "client", callee)
            if theirs.unreachable:
                self.log(service, now, trace, f"ERROR {theirs.unreachable.format(callee)}")
                took, broke = 0.001, True
            else:
                took, broke = self.serve(callee, now + 0.001 + theirs.transit, trace, call["span_id"])
            call.update(duration=took + 0.002 + theirs.transit, error=broke)
            now, failed = now + call["duration"], failed or (broke and not trouble.hides)
        if trouble.logs:
            self.log(service, now, trace, trouble.logs)
        if not failed:
            self.log(service, now, trace, "ERROR no price is known" if trouble.strays else "INFO answer sent")
        span.update(duration=now - time + 1e-4, error=failed)
        self.served[service, int(time // STEP + 1) * STEP].append(span)
        return span["duration"], failed

    def metrics(self):
        for service in SERVICES:
            for time in range(STEP, END + 1, STEP):
                spans = self.served[service, time]
                values = {"requests": len(spans) / STEP, "cpu": 0.03 * self.random.uniform(0.9, 1.1), "memory": 1e8}
                if spans:
                    values["error_ratio"] = sum(span["error"] for span in spans) / len(spans)
                    values["latency_mean"] = sum(span["duration"] for span in spans) / len(spans)
                values |= {"network_tx": 5e3, **self.trouble(service, time - 1).gauges}
                yield from ({"time": time, "service": service, "metric": m, "value": v} for m, v in values.items())


def table(name, rows):
    rows = [row | {"time": round((START + row["time"]) * 1e6)} if "time" in row else row for row in rows]
    return conform(name, pa.Table.from_pylist(rows))


def record(troubles, tables=("metrics", "spans", "logs"), *, service="web", noticed=NOTICED, gaps=(), seed=0):
    sketch = Sketch(troubles, seed)
    edges = [{"caller": caller, "callee": callee} for caller, callees in CALLS.items() for callee in callees]
    rows = {"metrics": sketch.metrics(), "spans": sketch.spans, "logs": sketch.logs, "calls": edges}
    spec = Spec(service=service, started_at=moment(START + noticed) if noticed else None)
    manifest = Manifest(format=1, namespace="sketch", start=moment(START), end=moment(START + END), spec=spec)
    return Recording(manifest, Evidence(**{name: table(name, rows[name]) for name in tables}, gaps=tuple(gaps)))


def inquire(recording, **options):
    return Inquiry(recording.manifest.spec, recording, Settings(), **options)


def diagnose(*arguments, **options):
    return inquire(record(*arguments, **options)).finish()


def causes(diagnosis):
    return {(cause.name, cause.fault) for cause in diagnosis.causes}
