"""Stands where the OpenTelemetry Collector would: `python -m lab.shop.collector JAEGER_HOST:PORT [PORT]`.

It takes spans at `POST /api/v2/spans`, passes them on to Jaeger's Zipkin intake, and serves at `GET /metrics` what the
Collector's spanmetrics connector would, with the namespace and the pod as added dimensions.
"""

import asyncio
import json
import sys
from bisect import bisect_left
from collections import defaultdict
from contextlib import suppress
from itertools import accumulate

from lab.shop import web

PORT = 9411
BUCKETS = (2, 4, 6, 8, 10, 50, 100, 200, 400, 800, 1000, 1400, 2000, 5000, 10000, 15000)
"""The connector's default bounds, in milliseconds."""
_DURATION = "traces_span_metrics_duration_milliseconds"


class Collector:
    def __init__(self, jaeger_host: str, jaeger_port: int) -> None:
        self.jaeger = jaeger_host, jaeger_port
        self.counts: dict[str, list[int]] = defaultdict(lambda: [0] * (len(BUCKETS) + 1))
        self.sums: dict[str, float] = defaultdict(float)
        self.batches: list[bytes] = []

    async def run(self, host: str = "0.0.0.0", port: int = PORT) -> None:
        """Serves until cancelled."""
        with web.serve(self._handle, host, port):
            while True:
                await asyncio.sleep(0.5)
                if self.batches:
                    body, self.batches = b"[" + b",".join(self.batches) + b"]", []
                    with suppress(OSError):
                        await web.request(
                            *self.jaeger, "POST /api/v2/spans", {"content-type": "application/json"}, body
                        )

    async def _handle(self, route: str, _: web.Headers, body: bytes) -> tuple[int, bytes]:
        if route != "POST /api/v2/spans":
            return 200, self._metrics().encode()
        self.batches.append(body.strip()[1:-1])
        for span in json.loads(body):
            tags, milliseconds = span["tags"], span["duration"] / 1000
            status = tags.get("otel.status_code", "UNSET")
            labels = (
                f'service_name="{span["localEndpoint"]["serviceName"]}",span_name="{span["name"]}",'
                f'span_kind="SPAN_KIND_{span["kind"]}",status_code="STATUS_CODE_{status}",'
                f'k8s_namespace_name="{tags["k8s.namespace.name"]}",k8s_pod_name="{tags["k8s.pod.name"]}"'
            )
            self.counts[labels][bisect_left(BUCKETS, milliseconds)] += 1
            self.sums[labels] += milliseconds
        return 202, b""

    def _metrics(self) -> str:
        lines = []
        for labels, counts in self.counts.items():
            below = zip((*BUCKETS, "+Inf"), accumulate(counts), strict=True)
            lines += [f'{_DURATION}_bucket{{{labels},le="{bound}"}} {count}' for bound, count in below]
            lines += [
                f"{_DURATION}_sum{{{labels}}} {self.sums[labels]}",
                f"{_DURATION}_count{{{labels}}} {sum(counts)}",
                f"traces_span_metrics_calls_total{{{labels}}} {sum(counts)}",
            ]
        return "".join(f"{line}\n" for line in lines)


if __name__ == "__main__":
    jaeger, jaeger_port = sys.argv[1].split(":")
    asyncio.run(Collector(jaeger, int(jaeger_port)).run(port=int(sys.argv[2]) if sys.argv[2:] else PORT))
