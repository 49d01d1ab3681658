"""The program that plays every service of the shop: `python -m lab.shop.service NAME`.

It serves its routes on one port. A second port answers probes, and takes `POST /control` with a JSON object that holds
a `switch` (the fields of a Switch, or null) or a `traffic` factor. No log line or Kubernetes object shows a switch.
"""

import asyncio
import json
import os
import random
import signal
import socket
import sys
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from lab.shop import web
from lab.shop.switches import STALL_EVERY, Switch
from lab.shop.telemetry import EXPORT_EVERY, Span, Telemetry, describe, new_id
from lab.shop.topology import (
    ENTRY,
    LOAD_GENERATOR,
    OUTSIDE,
    PORT,
    QUEUE_WAIT,
    SHOP,
    SPREAD,
    TIMEOUT,
    TRAFFIC,
    Call,
    Route,
    Topology,
    address_variable,
)

ADMIN_PORT = 8081
MIB = 1 << 20
INTERPRETER = 12
"""MiB that Python takes by itself."""
DNS_CACHE = 30.0
"""Seconds for which a resolved name is kept, as in a JVM."""
DRAIN = 3.0
"""Seconds for which a pod goes on serving after SIGTERM, while it is taken out of its Service."""

Resolver = Callable[[str, int], Awaitable[tuple[str, int]]]
"""Gives the address to connect to for a configured host and port, or raises OSError."""

_resolved: dict[str, tuple[float, str]] = {}


async def by_dns(host: str, port: int) -> tuple[str, int]:
    if _resolved.get(host, (0.0, ""))[0] < time.monotonic():
        found = await asyncio.get_running_loop().getaddrinfo(host, port, family=socket.AF_INET)
        _resolved[host] = time.monotonic() + DNS_CACHE, str(found[0][4][0])
    return _resolved[host][1], port


class Replica:
    """One replica of a service.

    `env` may hold each callee's address (see `address_variable`), `POD_NAME`, `POD_NAMESPACE`, `COLLECTOR_ADDR`,
    `CONFIG_FILE`, which is reloaded, and `STATE_FILE`, in which a switch outlasts a restart.
    """

    def __init__(
        self,
        name: str,
        topology: Topology = SHOP,
        *,
        env: Mapping[str, str] = os.environ,
        resolve: Resolver = by_dns,
        write: Callable[[str], object] = lambda line: print(line, flush=True),
    ) -> None:
        self.name, self.service, self.env, self.resolve = name, topology[name], env, resolve
        resource = {"k8s.namespace.name": env.get("POD_NAMESPACE", ""), "k8s.pod.name": env.get("POD_NAME", name)}
        self.telemetry = Telemetry(name, self.service.logs, resource, write)
        self.log = self.telemetry.log
        self.switch, self.traffic = Switch(name), 1.0
        self.config: dict[str, Any] = {}
        self.held = [b"x" * (self.service.memory - INTERPRETER) * MIB]
        self.workers = asyncio.Semaphore(self.service.workers or sys.maxsize)
        self.state = Path(env["STATE_FILE"]) if "STATE_FILE" in env else None
        if self.state and self.state.exists():
            self.control(json.loads(self.state.read_bytes()))

    def control(self, order: Mapping[str, Any]) -> None:
        self.traffic = order.get("traffic", self.traffic)
        if "switch" in order:
            self.switch = Switch(**order["switch"] or {"service": self.name})

    async def run(self, host: str = "0.0.0.0", port: int = PORT, admin_port: int = ADMIN_PORT) -> None:
        """Serves until cancelled."""
        self.log("info", f"{self.name} starting, listening on port {port}")
        with web.serve(self._administer, host, admin_port):
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._listen(host, port))
                tasks.create_task(self.telemetry.export(self._send_spans))
                if self.service.collects_garbage:
                    tasks.create_task(self._collect_garbage())
                if "CONFIG_FILE" in self.env:
                    tasks.create_task(self._reload(Path(self.env["CONFIG_FILE"])))
                if self.name == LOAD_GENERATOR:
                    for route, rate in TRAFFIC.items():
                        tasks.create_task(self._generate(route, rate, tasks))

    async def _administer(self, route: str, _: web.Headers, body: bytes) -> tuple[int, bytes]:
        if route == "POST /control":
            self.control(json.loads(body))
            if self.state:
                self.state.write_bytes(body)
        return (200 if route in ("POST /control", "GET /healthz") else 404), b""

    async def _listen(self, host: str, port: int) -> None:
        while True:
            with web.serve(self._handle, host, port):
                while not self._refusing():
                    await asyncio.sleep(1)
            while self._refusing():
                await asyncio.sleep(1)

    def _refusing(self) -> bool:
        return time.time() % 10 / 10 < self.switch.refused

    async def _handle(self, name: str, headers: web.Headers, _: bytes) -> tuple[int, bytes]:
        if name not in self.service.routes:
            return 404, b""
        method, path = name.split()
        tags, began = {"http.request.method": method, "http.route": path}, time.monotonic()
        with self.telemetry.span(name, "SERVER", headers.get("traceparent"), tags) as span:
            status = await self._work(name, self.service.routes[name], span)
            span.tags["http.response.status_code"] = str(status)
            if status >= 500:
                span.fail(str(status))
        if self.name == ENTRY:
            self.log("info", f'"{name} HTTP/1.1" {status} {(time.monotonic() - began) * 1000:.0f}ms "{new_id()}"')
        return status, b""

    async def _work(self, name: str, route: Route, span: Span) -> int:
        switch = self.switch if self.switch.route in (None, name) else Switch(self.name)
        try:
            await asyncio.wait_for(self.workers.acquire(), QUEUE_WAIT)
        except TimeoutError:
            self.log("warn", "Request rejected: all workers are busy", span)
            return 503
        compute(self.service.cpu + switch.cpu)
        drag = switch.drag * sum(map(len, self.held[1:])) / MIB
        await asyncio.sleep(route.seconds * random.lognormvariate(0, SPREAD) + switch.delay + drag)
        self.workers.release()
        if switch.leak:
            self.held.append(b"x" * int(switch.leak * MIB))
        if random.random() < self.service.noise_share:
            self.log("error", self.service.noise, span)
        if random.random() < switch.errors:
            self.log("error", switch.message, span)
            return switch.status
        try:
            float(self.config.get("rate", 1))
        except ValueError as error:
            self.log("error", f"{name} failed: {error}", span)
            return 500
        for call in route.calls:
            if not await self._call(call, span) and not call.optional:
                return 500
        if route.done:
            self.log("info", route.done, span)
        return 200

    async def _call(self, call: Call, parent: Span | None = None) -> bool:
        address = self.env.get(address_variable(call.service), f"{call.service}:{PORT}")
        (host, port), (method, path) = address.split(":"), call.route.split()
        tags = {"http.request.method": method, "server.address": host, "server.port": port}
        tags["url.full"] = f"http://{address}{path}"
        with self.telemetry.span(method, "CLIENT", parent.traceparent if parent else None, tags) as span:
            try:
                status = await self._request(address, call.route, {"traceparent": span.traceparent})
            except OSError as error:
                problem = f"{describe(error)} ({address})"
                span.fail(type(error).__name__, problem)
            else:
                span.tags["http.response.status_code"] = str(status)
                if status < 400:
                    return True
                problem = f"{address} answered {status}"
                span.fail(str(status))
        self.log("warn" if call.optional else "error", f"{call.route} failed: {problem}", span)
        return False

    async def _request(self, address: str, route: str, headers: web.Headers, body: bytes = b"") -> int:
        host, port = address.split(":")
        async with asyncio.timeout(TIMEOUT):
            return await web.request(*await self.resolve(host, int(port)), route, headers, body)

    async def _send_spans(self, batch: bytes) -> None:
        if collector := self.env.get("COLLECTOR_ADDR"):
            await self._request(collector, "POST /api/v2/spans", {"content-type": "application/json"}, batch)

    async def _generate(self, route: str, rate: float, tasks: asyncio.TaskGroup) -> None:
        while True:
            await asyncio.sleep(random.uniform(0.7, 1.3) / (rate * (self.traffic or 1)))
            if self.traffic:
                tasks.create_task(self._call(Call(ENTRY, route)))

    async def _collect_garbage(self) -> None:
        for count in range(sys.maxsize):
            pause = (self.switch.stall or 0.003) * random.uniform(0.9, 1.1)
            kind = "Full (System.gc())" if self.switch.stall else "Young (Normal) (G1 Evacuation Pause)"
            time.sleep(pause)  # Blocks the event loop on purpose: the whole process stands still.
            self.log("info", f"[gc] GC({count}) Pause {kind} 4{{n}}M->1{{n}}M(96M) {pause * 1000:.3f}ms")
            await asyncio.sleep(STALL_EVERY - pause)

    async def _reload(self, file: Path) -> None:
        while True:
            if (config := json.loads(file.read_bytes())) != self.config:
                self.config = config
                self.log("info", f"loaded configuration from {file}")
            await asyncio.sleep(2)


def compute(seconds: float) -> None:
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        sum(range(1000))


async def main(name: str) -> None:
    replica, loop = Replica(name, {**SHOP, **OUTSIDE}), asyncio.get_running_loop()
    serving = asyncio.create_task(replica.run())
    loop.add_signal_handler(signal.SIGTERM, lambda: loop.call_later(DRAIN + EXPORT_EVERY, serving.cancel))
    with suppress(asyncio.CancelledError):
        await serving


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
