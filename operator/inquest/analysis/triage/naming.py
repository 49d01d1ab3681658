"""The most specific name that a culprit's own clues support."""

import math
import re
from dataclasses import replace

from inquest.analysis import thresholds as th
from inquest.analysis.detect import Shift
from inquest.analysis.measures import SERVER_ERROR
from inquest.analysis.triage.clues import (
    FAILING,
    LAGGING,
    RESOURCES,
    Clue,
    Clues,
    Lead,
    Scene,
    best,
    delay,
    errors_heard,
    weight,
)
from inquest.analysis.triage.inheritance import TIMEOUT
from inquest.faults import Fault
from inquest.kube.findings import ClientError
from inquest.resource.hypothesis import Signal

_GARBAGE = re.compile(r"(?i)(?:\b|_)gc(?:\b|_)|garbage|pause (?:full|young)")
_RESENT = 1.25
"""The factor by which traffic for each request must grow. It is steady otherwise, as payloads are."""
PLACE_ONLY = {Fault.ERRORS, Fault.LATENCY, Fault.BEHAVIOUR_CHANGE, Fault.UNREACHABLE, Fault.OTHER}
"""Names that say where and how it hurts, and not why. A change at the onset says why."""


def name_fault(lead: Lead, scene: Scene) -> None:
    lead.change = scene.change_in(lead.name)
    if lead.finding:
        leaking = lead.finding.fault is Fault.OUT_OF_MEMORY and Clue.MEMORY in lead.clues and not lead.change
        lead.fault = Fault.MEMORY_LEAK if leaking else lead.finding.fault
        return
    lead.fault = _from_clues(lead.name, lead.clues, scene)
    if lead.change and lead.change.fault and lead.fault in {*PLACE_ONLY, Fault.BAD_REPLICA}:
        lead.fault = lead.change.fault
    elif lead.change and lead.change.fault is Fault.CPU_THROTTLED and lead.fault is Fault.CPU_SATURATION:
        lead.fault = Fault.CPU_THROTTLED  # Its limit was just lowered, which slow rates may not show yet.


def named_with(lead: Lead, more: Clues, scene: Scene) -> Lead:
    """The lead under the name that it has once further clues about its resources are known."""
    if best(lead.clues, *LAGGING, *RESOURCES):
        lead = replace(lead, clues={c: s for c, s in more.items() if c in (*RESOURCES, Clue.ODD)} | lead.clues)
    name_fault(lead, scene)
    # One whose memory doubled and that then stops answering has run out, though its memory is low again.
    if lead.fault is Fault.UNREACHABLE and (grown := best(more, Clue.MEMORY)) and grown.strength >= 1:
        lead.fault = Fault.MEMORY_LEAK
    return lead


def _from_clues(name: str, clues: Clues, scene: Scene) -> Fault:
    lag, heard = best(clues, *LAGGING), errors_heard(clues)
    if lag and any(s.rises and _GARBAGE.search(s.key.detail) for c in (Clue.ODD, Clue.LOUD) for s in clues.get(c, ())):
        return Fault.MEMORY_LEAK if Clue.MEMORY in clues else Fault.GC_PAUSES
    if resource := _resource(name, clues, scene):
        return resource
    if ClientError.CERTIFICATE in heard:
        return Fault.CERTIFICATE_INVALID
    if odd_pod(best(clues, Clue.FAILS) or best(clues, Clue.SLOW), scene):
        return Fault.BAD_REPLICA
    # Callers give up on a service that is slow enough, and that is still its slowness. Stray failures name nothing.
    failure = best(clues, *FAILING)
    timed_out = lag is not None and lag.change >= TIMEOUT
    outweighs = lag and failure and weight(lag) >= weight(failure) * (0.5 if timed_out else 2)
    if not (outweighs or (timed_out and not failure)):
        lost, own = best(clues, Clue.UNANSWERED), best(clues, Clue.FAILS)
        stray = own is None or (lost is not None and lost.hits >= 3 * own.hits and lost.observed >= 2 * own.observed)
        if best(clues, Clue.UNANSWERED, Clue.COMPLAINED_OF, Clue.QUIET) and stray:
            return Fault.UNREACHABLE if _unreachable(name, clues, heard, scene) else Fault.ERRORS
        if best(clues, Clue.FAILS, Clue.ERRORS):
            return Fault.ERRORS
    if delay(clues, Clue.TRANSIT, Clue.OUTGOING) > 2 * delay(clues, Clue.SLOW):
        return Fault.NETWORK_DELAY
    if lag:
        return Fault.NETWORK_DELAY if Clue.SLOW not in clues and _retransmitting(name, scene) else Fault.LATENCY
    if best(clues, Clue.PATH, Clue.LOUD):
        return Fault.BEHAVIOUR_CHANGE
    return Fault.CRASH_LOOP if Clue.RESTARTS in clues else Fault.OTHER


def _resource(name: str, clues: Clues, scene: Scene) -> Fault | None:
    cpu, memory = best(clues, Clue.CPU, Clue.THROTTLED), best(clues, Clue.MEMORY)
    # Filling memory burns CPU, while burning CPU takes little memory.
    if memory and (not cpu or memory.strength >= min(cpu.strength, 1.0) or memory.change >= 200 * th.MIB):
        return Fault.MEMORY_LEAK if (scene.factor(name, "memory") or 2.0) > 1.1 else None
    # A little more CPU does not explain a long delay: waiting and retrying cost that much.
    if cpu and (cpu.key.detail != "cpu" or cpu.strength >= 1.5 or delay(clues) < th.NOTICEABLE):
        used, share = scene.factor(name, "cpu"), scene.factor(name, "cpu_of_limit")
        limited = share is not None or Clue.THROTTLED in clues
        limit_fell = limited and used is not None and (used < th.gauge("cpu").ratio ** 0.5 or (share or 0) > 2 * used)
        return Fault.CPU_THROTTLED if limit_fell else Fault.CPU_SATURATION
    return Fault.CPU_SATURATION if computes(name, clues, scene) else None


def computes(name: str, clues: Clues, scene: Scene) -> bool:
    """Whether the CPU time of a request has multiplied, by enough to account for its delay."""
    lag = best(clues, Clue.SLOW, Clue.LATENCY)
    then, now = (
        scene.level(name, "cpu", usual=usual) / (scene.level(name, "requests", usual=usual) or math.inf)
        for usual in (True, False)
    )
    return (
        lag is not None
        and (scene.factor(name, "cpu") or 0) > 2
        and now > 4 * then > 0
        and now - then >= lag.change * lag.hits / lag.total / 3
    )


def _unreachable(name: str, clues: Clues, heard: list[str], scene: Scene) -> bool:
    """A peer that sends no spans may well have answered, with an error. Only its callers' words tell."""
    if heard:
        return heard[0] != SERVER_ERROR
    return Clue.QUIET in clues or (scene.reports(Signal.ERRORS, name) and Clue.ERRORS not in clues)


def _retransmitting(name: str, scene: Scene) -> bool:
    """With no spans to split the time, packets that are sent again tell a slow network from a slow service.

    They show on the nodes' counters, or as more traffic for each request. A service that just waits sends no more.
    """
    traffic = max(scene.factor(name, metric) or 0.0 for metric in ("network_rx", "network_tx"))
    if (requests := scene.factor(name, "requests")) is not None and traffic > _RESENT * requests:
        return True
    comparison = scene.comparison
    keys = [key for key in comparison.present.metrics.series if th.gauge(key.detail).family == "retransmits"]
    sides = [(comparison.before(key), comparison.after(key, scene.window)) for key in keys]
    means = [(before.value.mean(), after.value.mean()) for before, after in sides if len(before) and len(after)]
    return sum(after for _, after in means) > th.gauge("retransmits").ratio * sum(before for before, _ in means)


def odd_pod(shift: Shift | None, scene: Scene) -> str | None:
    """The pod that has nearly all the bad requests, while its siblings served enough good ones to compare."""
    if shift is None or not shift.parties:
        return None
    pod, hits = shift.parties.most_common(1)[0]
    measures = scene.comparison.present if shift.window.start >= scene.cut else scene.comparison.past
    served = measures.get(shift.key).during(shift.window).parties()
    expected_elsewhere = (served.total() - served[pod]) * hits / max(served[pod], 1)
    return pod if pod and expected_elsewhere >= 5 and shift.hits - hits <= expected_elsewhere / 8 else None
