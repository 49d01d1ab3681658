"""What can happen to the shop, and the right answer to each. The answers were fixed before any run.

A scenario says what happens, not how: the live lab does it to a cluster, and the simulator to a model of one.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from inquest.faults import Fault
from lab.shop.switches import SWITCHES
from lab.shop.topology import EXTERNAL, LOAD_GENERATOR


class Act(StrEnum):
    """A thing that is done to the step's target. Rollouts that break a workload replace its old pod first."""

    SWITCH = "switch"  # The switch named by `value` goes on.
    BREAK_SELECTOR = "break-selector"
    BREAK_TARGET_PORT = "break-target-port"
    SCALE_TO_ZERO = "scale-to-zero"
    BAD_IMAGE = "bad-image"  # A rollout to a tag that does not exist.
    BAD_ADDRESS = "bad-address"  # A rollout misspells the address of the callee named by `value`.
    MEMORY_LIMIT = "memory-limit"  # A rollout lowers the limit to `amount` MiB.
    CPU_LIMIT = "cpu-limit"  # A rollout lowers the limit to `amount` cores.
    BREAK_READINESS = "break-readiness"  # A rollout points the probe at a path that answers 404.
    BAD_REPLICA = "bad-replica"  # The target has had three replicas all along; one starts to fail every request.
    EXTERNAL_FAILS = "external-fails"  # The external host answers 503.
    BAD_CONFIG = "bad-config"  # The target reloads an edited ConfigMap, and fails every request.
    TRAFFIC = "traffic"  # Traffic is multiplied by `amount`.
    ROLLOUT = "rollout"  # A rolling update that changes nothing of substance.
    KILL_COLLECTOR = "kill-collector"  # Spans and span metrics stop; the shop, its logs and cAdvisor go on.
    OLD_CRASH_LOOP = "old-crash-loop"  # The target, an extra workload that nobody calls, has crashed all along.


@dataclass(frozen=True)
class Step:
    act: Act
    target: str = ""
    value: str = ""
    amount: float = 0.0


@dataclass(frozen=True)
class Answer:
    name: str
    faults: tuple[Fault, ...]
    """More than one only where they are equally true."""
    kind: str = "Service"


@dataclass(frozen=True)
class Scenario:
    steps: tuple[Step, ...]
    answers: tuple[Answer, ...] = ()
    """Empty for trouble that is no fault."""
    heals_after: float | None = None
    """Seconds after which the fault ends, which is before the Investigation begins."""

    def right(self, causes: Iterable[tuple[str, str]]) -> bool:
        """Whether these confirmed (name, fault) pairs are all of the answers and nothing else."""
        causes = list(causes)
        return not self.wrong(causes) and {name for name, _ in causes} == {answer.name for answer in self.answers}

    def wrong(self, causes: Iterable[tuple[str, str]]) -> bool:
        """Whether any of them names an innocent, or the culprit with another fault."""
        allowed = {(answer.name, fault) for answer in self.answers for fault in answer.faults}
        return any(cause not in allowed for cause in causes)


def _fault(step: Step, *faults: Fault) -> Scenario:
    return Scenario((step,), (Answer(step.target, faults),))


def _switch(name: str, *faults: Fault) -> Scenario:
    return _fault(Step(Act.SWITCH, SWITCHES[name].service, name), *faults)


# A leak that reaches the limit is an OOM kill too.
_LEAK = (Fault.MEMORY_LEAK, Fault.OUT_OF_MEMORY)
_SWITCHED = {
    name: _switch(name, *faults)
    for name, faults in {
        "paymentFailure": (Fault.ERRORS,),
        "paymentUnreachable": (Fault.UNREACHABLE,),
        "cartFailure": (Fault.ERRORS,),
        "productCatalogFailure": (Fault.ERRORS,),
        "adFailure": (Fault.ERRORS,),
        "adHighCpu": (Fault.CPU_SATURATION,),
        "adManualGc": (Fault.GC_PAUSES,),
        "emailMemoryLeak": _LEAK,
        "recommendationCacheFailure": _LEAK,
        "imageSlowLoad": (Fault.LATENCY,),
    }.items()
}
_FIRST, _SECOND, _HEALING = (_SWITCHED[name] for name in ("paymentFailure", "imageSlowLoad", "productCatalogFailure"))

FAULTS = _SWITCHED | {
    "quietService": _fault(Step(Act.BREAK_SELECTOR, "inventory"), Fault.SELECTOR_MATCHES_NO_PODS),
    "wrongTargetPort": _fault(Step(Act.BREAK_TARGET_PORT, "shipping"), Fault.WRONG_TARGET_PORT),
    "scaledToZero": _fault(Step(Act.SCALE_TO_ZERO, "quote"), Fault.SCALED_TO_ZERO),
    # Where no registry answers, as on kind, a missing tag shows only as a failed pull.
    "badImage": _fault(Step(Act.BAD_IMAGE, "recommendation"), Fault.IMAGE_NOT_FOUND, Fault.IMAGE_PULL_FAILURE),
    # The rollout brought the wrong address.
    "badEnv": _fault(Step(Act.BAD_ADDRESS, "checkout", "shipping"), Fault.WRONG_ADDRESS, Fault.BAD_ROLLOUT),
    "lowMemoryLimit": _fault(Step(Act.MEMORY_LIMIT, "cart", amount=32), Fault.OUT_OF_MEMORY),
    "lowCpuLimit": _fault(Step(Act.CPU_LIMIT, "currency", amount=0.01), Fault.CPU_THROTTLED),
    "failingReadiness": _fault(Step(Act.BREAK_READINESS, "payment"), Fault.READINESS_PROBE_FAILING),
    "badReplica": _fault(Step(Act.BAD_REPLICA, "product-catalog"), Fault.BAD_REPLICA),
    "externalFailure": Scenario(
        (Step(Act.EXTERNAL_FAILS, EXTERNAL),), (Answer(EXTERNAL, (Fault.ERRORS,), kind="External"),)
    ),
    "badConfig": _fault(Step(Act.BAD_CONFIG, "shipping"), Fault.BAD_CONFIG_CHANGE),
    "flood": _fault(Step(Act.TRAFFIC, LOAD_GENERATOR, amount=8), Fault.TRAFFIC_SURGE),
    "healed": Scenario(_HEALING.steps, _HEALING.answers, heals_after=60),
    "twoFaults": Scenario(_FIRST.steps + _SECOND.steps, _FIRST.answers + _SECOND.answers),
}

HARMLESS = {
    "harmlessRollout": Scenario((Step(Act.ROLLOUT, "checkout"),)),
    "trafficTriples": Scenario((Step(Act.TRAFFIC, LOAD_GENERATOR, amount=3),)),
    "trafficFalls": Scenario((Step(Act.TRAFFIC, LOAD_GENERATOR, amount=0.1),)),
    "deadCollector": Scenario((Step(Act.KILL_COLLECTOR),)),
    "oldCrashLoop": Scenario((Step(Act.OLD_CRASH_LOOP, "report-exporter"),)),
}

SCENARIOS = FAULTS | HARMLESS
