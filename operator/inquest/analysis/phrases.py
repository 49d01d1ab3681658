"""Shifts and leads in words, for a person who has just been woken."""

from collections.abc import Iterable

from inquest.analysis import thresholds as th
from inquest.analysis.detect import Shift
from inquest.analysis.measures.paths import LOGGED, THEN
from inquest.analysis.measures.series import Key
from inquest.analysis.measures.traces import OUTGOING
from inquest.analysis.triage.clues import Clue, Lead, Scene, best, errors_heard
from inquest.analysis.triage.naming import odd_pod
from inquest.faults import Fault
from inquest.kube.findings import ClientError
from inquest.resource.hypothesis import Kind, Signal

_CALLS = {
    ClientError.REFUSED: "are refused",
    ClientError.TIMED_OUT: "time out",
    ClientError.LOOKUP: "fail to resolve its name",
    ClientError.CERTIFICATE: "fail on its certificate",
    ClientError.RESET: "are reset",
}
_DOES = {
    Fault.ERRORS: "fails requests",
    Fault.BEHAVIOUR_CHANGE: "takes another path through its code",
    Fault.BAD_REPLICA: "has one bad replica",
    Fault.LATENCY: "is slow",
    Fault.GC_PAUSES: "stalls to collect garbage",
    Fault.CPU_SATURATION: "burns far more CPU than its traffic calls for",
    Fault.CPU_THROTTLED: "is held back by its CPU limit",
    Fault.MEMORY_LEAK: "keeps taking more memory",
    Fault.NETWORK_DELAY: "is behind a slow network",
    Fault.PACKET_LOSS: "loses packets",
    Fault.UNREACHABLE: "does not answer",
    Fault.DNS_FAILURE: "fails to resolve names",
    Fault.CERTIFICATE_INVALID: "has a certificate that clients reject",
    Fault.TRAFFIC_SURGE: "brings more traffic than the services behind can bear",
    Fault.BAD_ROLLOUT: "went wrong with its last rollout",
    Fault.BAD_CONFIG_CHANGE: "went wrong when its configuration was edited",
    Fault.CRASH_LOOP: "keeps restarting",
}
_METRICS = {
    "requests": "request rate",
    "error_ratio": "error rate",
    "latency_mean": "mean latency",
    "cpu": "CPU use",
    "cpu_of_limit": "use of its CPU limit",
    "cpu_throttled": "CPU throttling",
    "memory_of_limit": "use of its memory limit",
}
_TELLING = {
    Fault.ERRORS: (Clue.FAILS, Clue.UNANSWERED),
    Fault.LATENCY: (Clue.SLOW,),
    Fault.NETWORK_DELAY: (Clue.TRANSIT, Clue.OUTGOING),
    Fault.CPU_SATURATION: (Clue.CPU,),
    Fault.CPU_THROTTLED: (Clue.THROTTLED, Clue.CPU),
    Fault.MEMORY_LEAK: (Clue.MEMORY,),
    Fault.PACKET_LOSS: (Clue.RETRANSMITS,),
}


def of(name: str) -> str:
    return f"{name}'" if name.endswith("s") else f"{name}'s"


def amount(key: Key, value: float) -> str:
    """A value of the series, with its unit."""
    family = th.gauge(key.detail).family if key.signal is Signal.METRIC else ""
    if key.signal in (Signal.LOG, Signal.COMPLAINT):
        return f"{value:.0f} lines/min" if value >= 10 else f"{value:.2g} lines/min"
    if key.signal in (Signal.OWN_TIME, Signal.TRANSIT_TIME) or family in ("latency", "waiting"):
        return f"{value:.3g} s" if value >= 1 else f"{value * 1000:.3g} ms"
    if not family or family in ("errors", "throttling") or key.detail.endswith("_of_limit"):
        return f"{value:.0%}" if value >= 0.1 or not value else f"{value:.1%}"
    if family == "memory":
        return f"{value / th.MIB:.0f} MiB"
    return (f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}") + {"cpu": " cores", "traffic": "/s"}.get(
        family, ""
    )


def measure(key: Key) -> str:
    """What the series measures."""
    signal, name, detail = key
    where = f" in {detail}" if detail else ""
    before, _, after = (f'"{part.removeprefix(LOGGED)}"' for part in detail.partition(THEN))
    return {
        Signal.METRIC: f"{of(name)} {_METRICS.get(detail, detail)}",
        Signal.ERRORS: f"failures that start in {name}{where}",
        Signal.OWN_TIME: f"{of(name)} own time{where}",
        Signal.TRANSIT_TIME: f"time in transit {'from' if detail == OUTGOING else 'to'} {name}",
        Signal.UNANSWERED: f"unanswered or failed calls to {name}",
        Signal.STEP: f"requests in {name} that go on from {before} to {after}",
        Signal.LOG: f'{of(name)} log lines like "{detail}"' if detail else f"{of(name)} log lines",
        Signal.COMPLAINT: f"log lines about failing to reach {name}" + (f" ({detail})" if detail else ""),
        Signal.STATE: f"{of(name)} state",
    }[signal]


def observed(shift: Shift) -> str:
    counted = {Signal.METRIC: "samples", Signal.STEP: "", Signal.LOG: "", Signal.COMPLAINT: ""}.get(shift.key.signal)
    count = "" if counted == "" else f" ({shift.hits} of {shift.total} {counted or 'spans'})"
    return f"{amount(shift.key, shift.observed)}{count}, against {amount(shift.key, shift.usual)} before the onset"


def change(shift: Shift) -> str:
    verb = "rose" if shift.rises else "fell"
    return f"{measure(shift.key)} {verb} from {amount(shift.key, shift.usual)} to {amount(shift.key, shift.observed)}"


def telling(lead: Lead) -> Shift | None:
    """The shift that best shows the lead's fault."""
    return best(lead.clues, *_TELLING.get(lead.fault, ())) or next(iter(lead.shifts), None)


def statement(lead: Lead, scene: Scene) -> str:
    """What is wrong with the lead, as a clause."""
    if lead.finding:
        return lead.finding.statement
    shift = (lead.cleared and best(lead.clues, Clue.ERRORS, Clue.LATENCY)) or telling(lead)
    if lead.cleared or lead.fault not in _DOES:
        return change(shift) if shift else f"{lead.name} is suspect"
    pod = odd_pod(best(lead.clues, Clue.FAILS) or best(lead.clues, Clue.SLOW), scene)
    which = f", {pod}" if pod and lead.fault is Fault.BAD_REPLICA else ""
    kind = "External host" if lead.kind is Kind.EXTERNAL else lead.kind
    return f"{kind} {lead.name} {_DOES[lead.fault]}{which}" + (f": {change(shift)}" if shift else "")


def effect(lead: Lead) -> str:
    """What a mechanism does to its callers, as the end of a sentence."""
    shift = best(lead.clues, Clue.UNANSWERED, Clue.COMPLAINED_OF)
    if not lead.finding or not shift or not shift.parties:
        return ""
    callers = listing(name for name, _ in shift.parties.most_common(3))
    how = next((_CALLS[ClientError(error)] for error in errors_heard(lead.clues) if error in _CALLS), "fail")
    return f", so {of(callers)} calls to it {how}" if len(shift.parties) == 1 else f", so calls from {callers} {how}"


def listing(names: Iterable[str]) -> str:
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last


def sentence(clause: str) -> str:
    return clause if clause.endswith(".") else f"{clause}."
