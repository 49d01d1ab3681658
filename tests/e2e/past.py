"""Writes telemetry of hours ago into the real stores. It is made up: nobody can wait three hours for a test."""

import random
from collections import Counter, defaultdict

from lab.shop.telemetry import new_id

SCRAPE = 15
"""Seconds between samples."""
PACE = 3
"""Seconds between requests."""
BEFORE, AFTER = 3600, 1200
"""Seconds of health on either side of the fault."""


def backfill(site, namespace, chain, began, ended):
    """Each service in `chain` calls the next, and the last fails every request from `began` until `ended`."""
    noise = random.Random(0)
    spans, lines, counts, samples = [], defaultdict(list), Counter(), defaultdict(list)
    for at in range(int(began) - BEFORE, int(ended) + AFTER, PACE):
        failed = began <= at < ended
        trace, parent, seconds = new_id(32), {}, len(chain) * noise.uniform(0.04, 0.05)
        for depth, name in enumerate(chain):
            counts[name, "ERROR" if failed else "UNSET"] += 1
            for kind in ("SERVER", "CLIENT") if name != chain[-1] else ("SERVER",):
                span = {"traceId": trace, "id": new_id(), "name": "POST /order", "kind": kind, **parent}
                span |= {"timestamp": at * 10**6 + depth * 1000, "duration": int(seconds * 1e6)}
                tags = {"k8s.namespace.name": namespace} | ({"error": "true"} if failed else {})
                spans.append(span | {"localEndpoint": {"serviceName": name}, "tags": tags})
                parent, seconds = {"parentId": span["id"]}, seconds - (0.04 if kind == "SERVER" else 0.001)
        lines[chain[-1]].append((at, "ERROR charge declined: ledger is locked" if failed else "INFO charge accepted"))
        if at % SCRAPE < PACE:
            for key, count in counts.items():
                samples[key].append((at, count))
    common = {"__name__": "traces_span_metrics_calls_total", "k8s_namespace_name": namespace}
    site.prometheus.write(
        (common | {"service_name": name, "span_kind": "SPAN_KIND_SERVER", "status_code": f"STATUS_CODE_{code}"}, values)
        for (name, code), values in samples.items()
    )
    site.jaeger.write(spans)
    if site.loki:
        site.loki.write(({"namespace": namespace, "app": name}, values) for name, values in lines.items())
