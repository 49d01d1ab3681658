"""Requests flowing through the call graph, leaving spans and log lines behind.

The recursion is over the graph, not over requests: each call site handles all of the run's requests as arrays. So a
queue or a leak sees the requests of one call site at a time, which is all that the shop's queue and leaks have.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lab.shop.switches import STALL_EVERY
from lab.shop.topology import ENTRY, LOAD_GENERATOR, PORT, QUEUE_WAIT, SPREAD, TIMEOUT, Call, address_variable
from lab.simulator.logs import Journal
from lab.simulator.world import Effect, Floats, Ints, Mask, Workload, World

SERVING_CPU = 0.001
"""Seconds of computing that it takes to serve any request, or to make a call."""
HOP = 0.0004
"""Median seconds on the network, each way."""
CFS_PERIOD = 0.1
CLOSING_CYCLE = 10.0
"""A port that is closed for a share of the time is closed for that share of every so many seconds."""
LOAD_DRIFT = 0.2
SPEED_DRIFT = 0.12
STRAGGLERS = 0.01
"""Share of requests that take two to six times as long as they should."""
BACKGROUND_ERRORS = 0.003
"""Each service fails a share of its requests all day, drawn from up to this."""

OK, FAILED, BUSY, REFUSED, TIMED_OUT, UNKNOWN_HOST, RETIRED_HOST = range(7)
_COMPLAINTS = {
    FAILED: "{} answered 500",
    BUSY: "{} answered 503",
    REFUSED: "Connection refused ({})",
    TIMED_OUT: "Request timed out ({})",
    UNKNOWN_HOST: "Name or service not known ({})",
    RETIRED_HOST: "dial tcp: lookup {} on 10.96.0.10:53: no such host",
}
_CODES = {OK: "200", FAILED: "500", BUSY: "503"}
_EXCEPTIONS = {
    REFUSED: "ConnectionRefusedError",
    TIMED_OUT: "TimeoutError",
    UNKNOWN_HOST: "socket.gaierror",
    RETIRED_HOST: "*net.DNSError",
}


class Status(NamedTuple):
    """How a span ended. A call that got no answer has no code, and only code that raised has an exception."""

    code: str | None
    exception: str | None = None
    message: str | None = None


class Requests(NamedTuple):
    """Requests at one point of the code, each on some pod and inside some span."""

    time: Floats
    pod: Ints
    trace: Ints
    span: Ints

    def where(self, keep: Mask | Ints) -> "Requests":
        return Requests(*(column[keep] for column in self))


@dataclass(frozen=True)
class Spans:
    """The spans that one point of the code made."""

    service: str
    operation: str
    peer: str | None
    """Who was called. None for server spans."""
    requests: Requests
    parent: Ints
    end: Floats
    error: Mask
    cpu: Floats
    status: Ints
    """Places in `Traffic.statuses`."""
    resolved: bool = True
    """False for calls whose host was not found, which never reach a proxy."""


class Traffic:
    """Sends the load, and keeps what it leaves."""

    def __init__(self, world: World, journal: Journal) -> None:
        self.world, self.rng, self.journal = world, world.rng, journal
        self.spans: list[Spans] = []
        self.statuses = {Status(code): outcome for outcome, code in _CODES.items()}
        """Each way in which a span ended, and its place. That of a plain answer is its outcome."""
        self._clock = np.arange(world.start, world.end + 1)
        self._speed = {name: world.wander(self._clock, SPEED_DRIFT) for name in world.workloads}
        self._flaky = {name: self.rng.uniform(0, BACKGROUND_ERRORS) for name in world.workloads}
        self._cpu_limit = np.array([pod.revision.cpu_limit for pod in world.pods])

    def send(self, rates: dict[str, float]) -> None:
        load = self.world.wander(self._clock, LOAD_DRIFT)
        for at, factor in self.world.traffic_changes:
            load = load * np.where(self._clock >= at, factor, 1)
        generator = self.world.workloads[LOAD_GENERATOR]
        for page, rate in rates.items():
            sent = np.cumsum(rate * load * self.world.wander(self._clock, LOAD_DRIFT / 4))
            turns = np.arange(sent[0] + 1, sent[-1] - 1)
            time = np.sort(np.interp(turns + self.rng.uniform(-0.5, 0.5, len(turns)), sent, self._clock))
            roots = Requests(time, self._pick(generator, time), self._ids(len(time)), np.zeros(len(time), np.int64))
            self._call(generator, Call(ENTRY, page), roots)

    def _call(self, caller: Workload, call: Call, requests: Requests) -> tuple[Floats, Ints]:
        """The client's side: when each call returned, and how."""
        callee, count = self.world.workloads[call.service], len(requests.time)
        own = requests._replace(span=self._ids(count))
        arrival = own.time + self._vary(HOP, count) + caller.network_delay * (own.time >= 0)
        pod = self._connect(callee, arrival)
        outcome = np.where(pod < 0, REFUSED, OK)

        variable, right = address_variable(call.service), f"{call.service}:{PORT}"
        address = caller.revisions[-1].addresses.get(variable, right)
        misled = [pod.index for pod in caller.pods if pod.revision.addresses.get(variable, right) != right]
        lost = np.isin(own.pod, misled) if misled else np.zeros(count, bool)
        outcome[lost] = UNKNOWN_HOST
        retired = own.time >= callee.retired
        outcome[retired] = RETIRED_HOST

        end, reached = arrival.copy(), outcome == OK
        arrived = Requests(arrival, pod, own.trace, own.span).where(reached)
        end[reached], outcome[reached] = self._serve(callee, call.route, arrived)
        end += self._vary(HOP, count) + callee.network_delay * (end >= 0)
        outcome[end > own.time + TIMEOUT] = TIMED_OUT
        end = np.minimum(end, own.time + TIMEOUT)

        status = outcome.copy()
        for failure in np.unique(outcome[outcome != OK]):
            complaint = _COMPLAINTS[failure].format(
                {UNKNOWN_HOST: address, RETIRED_HOST: call.service}.get(failure, right)
            )
            failed, level = outcome == failure, "WARN" if call.optional else "ERROR"
            self._log(caller, level, f"{call.route} failed: {complaint}", own._replace(time=end), failed)
            if failure in _EXCEPTIONS:
                status[failed] = self._place(Status(None, _EXCEPTIONS[failure], complaint))
        cpu, method = np.full(count, SERVING_CPU / 2), call.route.split()[0]
        for keep, peer, resolved in (
            (~lost & ~retired, call.service, True),
            (retired, call.service, False),
            (lost, address.partition(":")[0], False),
        ):
            if keep.any():
                columns = (requests.span[keep], end[keep], outcome[keep] != OK, cpu[keep], status[keep])
                self.spans.append(Spans(caller.name, method, peer, own.where(keep), *columns, resolved))
        return end, outcome

    def _connect(self, callee: Workload, time: Floats) -> Ints:
        """The pod that takes each connection, or -1 where it is refused."""
        pod = self._pick(callee, time)
        pod[time >= min(callee.selector_broken, callee.port_broken)] = -1
        for effect in callee.effects:
            if effect.switch.refused:
                pod[effect.on(time) & ((time - effect.start) / CLOSING_CYCLE % 1 < effect.switch.refused)] = -1
            if effect.switch.leak:
                self._leak(callee, effect, time, pod)
        return pod

    def _pick(self, workload: Workload, time: Floats) -> Ints:
        ready = np.array([pod.ready(time) for pod in workload.pods])
        choice = (ready * (1 + self.rng.random(ready.shape))).argmax(axis=0)
        return np.where(ready.any(axis=0), np.array([pod.index for pod in workload.pods])[choice], -1)

    def _leak(self, workload: Workload, effect: Effect, time: Floats, taken_by: Ints) -> None:
        """Let each pod fill up and be killed, again and again, and refuse the calls that it then misses."""
        for pod in workload.pods:
            mine = taken_by == pod.index
            asked = np.sort(time[mine & effect.on(time)])
            fits = int((pod.revision.memory_limit - pod.memory) / effect.switch.leak)
            ahead = asked
            while len(ahead) > fits:
                pod.crash(float(ahead[fits]), "OOMKilled")
                ahead = ahead[fits:][pod.ready(ahead[fits:])]
            pod.leaked_at, pod.leak = asked[pod.ready(asked)], effect.switch.leak
            taken_by[mine & ~pod.ready(time)] = -1

    def _serve(self, workload: Workload, name: str, arrived: Requests) -> tuple[Floats, Ints]:
        """The server's side: when each request was answered, and how."""
        service, count = workload.service, len(arrived.time)
        route, own = service.routes[name], arrived._replace(span=self._ids(count))
        work = self._vary(route.seconds, count) * np.interp(own.time, self._clock, self._speed[workload.name])
        work *= np.where(self.rng.random(count) < STRAGGLERS, self.rng.uniform(2, 6, count), 1)
        cpu = self._vary(SERVING_CPU + service.cpu, count)
        failures = {"unhandled error while serving request {id}": self.rng.random(count) < self._flaky[workload.name]}

        for effect in workload.effects:
            switch = effect.switch
            hit = effect.on(own.time) & (switch.route in (None, name)) & (effect.pod is None or own.pod == effect.pod)
            work += hit * self._vary(switch.delay, count)
            cpu += hit * self._vary(switch.cpu, count)
            work += hit * np.maximum(switch.stall - (own.time - effect.start) % STALL_EVERY, 0)
            failing = hit & (self.rng.random(count) < switch.errors)
            failures[switch.message] = failures.get(switch.message, False) | failing
        work += cpu + throttled_periods(cpu, self._cpu_limit[own.pod]) * CFS_PERIOD * self.rng.uniform(0.7, 1.6, count)

        outcome, end = np.full(count, OK), own.time + work
        if service.workers:
            wait = _queue(own, work, service.workers)
            outcome[wait > QUEUE_WAIT] = BUSY
            end = np.where(outcome == BUSY, own.time + QUEUE_WAIT, end + wait)
            self._log(workload, "WARN", "no free worker, request turned away", own._replace(time=end), outcome == BUSY)
        raised = np.zeros(count, np.int64)
        for message, failing in failures.items():
            failed = failing & (outcome == OK)
            outcome[failed] = BUSY if workload.outside else FAILED
            raised[failed] = self._place(Status(_CODES[FAILED], "RuntimeError", message))
            self._log(workload, "ERROR", message, own._replace(time=end), failed)
        if service.noise:
            self._log(workload, "ERROR", service.noise, own, self.rng.random(count) < service.noise_share)

        for call in route.calls:
            going = np.flatnonzero(outcome == OK)
            end[going], answer = self._call(workload, call, own._replace(time=end).where(going))
            if not call.optional:
                outcome[going[answer != OK]] = FAILED
        if workload.name == ENTRY:
            for status, which in ((200, outcome == OK), (500, outcome != OK)):
                self._log(workload, "INFO", f"{name} HTTP/1.1 {status} request={{id}}", own._replace(time=end), which)
        if route.done:
            self._log(workload, "INFO", route.done, own._replace(time=end), outcome == OK)
        if not workload.outside:
            ended = np.where(raised > 0, raised, outcome)
            self.spans.append(Spans(workload.name, name, None, own, arrived.span, end, outcome != OK, cpu, ended))
        return end, outcome

    def _place(self, status: Status) -> int:
        return self.statuses.setdefault(status, len(self.statuses))

    def _log(self, workload: Workload, level: str, message: str, requests: Requests, which: Mask) -> None:
        self.journal.write(workload, level, message, requests.time[which], requests.pod[which], requests.trace[which])

    def _vary(self, median: float, count: int) -> Floats:
        return median * self.rng.lognormal(0, SPREAD, count)

    def _ids(self, count: int) -> Ints:
        return self.rng.integers(1, 2**63, count)


def throttled_periods(cpu: Floats, limit: Floats) -> Floats:
    """How many of the scheduler's periods a request's computing uses up. One thread cannot exhaust a whole core."""
    return np.where(limit < 1, np.floor(cpu / (limit * CFS_PERIOD)), 0)


def _queue(requests: Requests, busy_for: Floats, workers: int) -> Floats:
    """How long each request would wait for a worker of its pod. One that would wait too long takes none."""
    free_at: dict[int, list[float]] = {}
    wait = np.zeros(len(busy_for))
    order = np.argsort(requests.time)
    columns = (order, requests.time[order], requests.pod[order], busy_for[order])
    for index, time, pod, busy in zip(*(column.tolist() for column in columns), strict=True):
        free = free_at.setdefault(pod, [-np.inf] * workers)
        wait[index] = waited = max(free[0] - time, 0.0)
        if waited <= QUEUE_WAIT:
            free[0] = time + waited + busy
            free.sort()
    return wait
