"""From a proof to the little that must be measured to see its fix work."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from inquest import thresholds as th
from inquest.agent.state import State
from inquest.evidence.source import Source
from inquest.evidence.tables import Evidence
from inquest.kube.findings import Finding
from inquest.resource.base import moment
from inquest.resource.diagnosis import Diagnosis
from inquest.resource.hypothesis import Kind, Signal
from inquest.resource.recovery import Measure, Watch, WatchedCause
from inquest.signals.comparison import Comparison, Shift
from inquest.signals.series import Key
from inquest.sources.checkups import KINDS, digest
from inquest.symptom import Harm, harms
from inquest.verify.checks import cite
from inquest.verify.outcome import Proof

_MAX_QUERY, _MAX_NAMES = 4096, 32
_KIND_OF = {word: name for name, kind in KINDS.items() for word in (name.lower(), kind.plural)} | {
    "hpa": "HorizontalPodAutoscaler",
    "pdb": "PodDisruptionBudget",
    "pvc": "PersistentVolumeClaim",
}


def watch(state: State, diagnosis: Diagnosis) -> Watch | None:
    """None if neither a metric, nor spans, nor Kubernetes' state alone can show the end of the symptom."""
    run, question, verifier = state["run"], state["question"], state["verifier"]
    assert verifier
    proven = {proof.name: proof for each in reversed(state["trials"]) if (proof := each.outcome.proof)}
    proofs = [proven[cause.name] for cause in diagnosis.causes]
    # Following reads no logs, so only a finding that the objects show by themselves can be seen to go.
    shown = [each for each in question.cluster.findings(Evidence(), run.spec) if each.weight >= th.HARMFUL]
    findings = {p.name: f for p in proofs for f in reversed(shown) if p.finding and f.name == p.name}

    result = Watch(gaps=len(question.state.gaps), seen=moment(question.cluster.taken or verifier.read_at))
    felt = [(proof.site.view, proof.site.harm) for proof in proofs if proof.site]
    felt += [(view, harm) for view in (*verifier.looks[:1], state["view"]) for harm in harms(view)]
    taken = next((each for each in felt if _take_symptom(result, (each[0], state["view"]), each[1], run.source)), None)
    if not taken and len(findings) < len(proofs):
        return None
    for proof, cause in zip(proofs, diagnosis.causes, strict=True):
        if proof.name in findings:
            result.causes.append(WatchedCause(name=proof.name, finding=findings[proof.name].fault))
        else:
            assert taken and result.symptom
            view, harm = (proof.site.view, proof.site.harm) if proof.site else taken
            shifts = _at_cause(proof, cause.path, (view, state["view"]), harm)
            result.causes.append(WatchedCause(name=proof.name, measure=_first(shifts, result.symptom, run.source)))
    names = sorted({name for each in findings.values() for name in (each.name, *each.victims)})[:_MAX_NAMES]
    refs = filter(None, map(question.cluster.workload, names))
    result.services, result.workloads = names, [ref.split()[0].partition("/")[2] for ref in refs]
    kinds = dict.fromkeys(kind for each in findings.values() for kind in _kinds(each))
    result.objects = {k: digest(question.state.objects, run.source.namespace, k, result.workloads) for k in kinds}
    return result


def _take_symptom(result: Watch, views: tuple[Comparison, Comparison], harm: Harm, source: Source) -> bool:
    """A metric counts every request and costs least, so it is preferred to the spans that proved the harm."""
    key = harm.key
    for view, shift in [(views[0], harm.shift), *_showing(views, harm, key.subject, key.route, key.peer)]:
        if measure := _of_metric(view, shift, source):
            result.symptom, result.lag = measure, view.present.lookback(shift.key.detail)
            result.step = max(round(view.past.metrics.steps.get(shift.key) or result.step), 1)
            rate = Key(Signal.METRIC, key.subject, "requests", key.route, key.peer)
            result.requests = _promql(view, rate, source) if harm.measure and rate in view.past.series else ""
            break
    else:
        view, whole = views[0], key.signal in (Signal.FAILURES, Signal.DURATION) and not (key.route or key.peer)
        if not (whole and key.subject in view.present.traced):
            return False
        usual, threshold = harm.shift.usual, harm.shift.threshold
        result.symptom = Measure(service=key.subject, signal=key.signal, usual=usual, threshold=threshold)
    rates = view.rate(key.subject, key.route, key.peer) if harm.measure else None
    result.harm, result.rate = harm.kind, rates[1] if rates else 0.0
    return True


def _at_cause(
    proof: Proof, path: Iterable[str], views: tuple[Comparison, Comparison], harm: Harm
) -> Iterator[tuple[Comparison, Shift]]:
    """Best first: the harm at the place or on the calls to it, the mechanism's metric, and the harm along the chain."""
    if site := proof.site:
        origin = site.share.main
        yield from _showing(views, harm, site.name)
        yield from _showing(views, harm, origin.service, peer=origin.peer) if origin.peer else ()
        yield from ((site.view, each) for each in (proof.explanation.shifts if proof.explanation else ()) if each.holds)
    for name in path:
        yield from _showing(views, harm, name)


def _first(shifts: Iterable[tuple[Comparison, Shift]], symptom: Measure, source: Source) -> Measure | None:
    """The first that is a metric, and is not the symptom itself.

    A cause is gone once a minor part of its harm is left. Where requests are few, ordinary errors make that much.
    """
    for view, shift in shifts:
        same = (shift.key.subject, shift.key.detail) == (symptom.service, symptom.metric)
        minor = replace(shift, least=max(shift.least, th.MINOR * shift.change))
        if (shift.key.peer or not same) and (measure := _of_metric(view, minor, source)):
            return measure
    return None


def _showing(
    views: Iterable[Comparison], harm: Harm, service: str, route: str = "", peer: str = ""
) -> Iterator[tuple[Comparison, Shift]]:
    """The series of these requests that are beyond their thresholds.

    They need not prove anything. Spans often prove the harm before a rate has one sample of held-back data alone.
    """
    for view in views:
        shifts = view.measured(harm.measure, service, route, peer) if harm.measure else ()
        yield from ((view, shift) for shift in shifts if shift.size >= 1)


def _of_metric(view: Comparison, shift: Shift, source: Source) -> Measure | None:
    key = shift.key
    if key.signal is not Signal.METRIC or not (query := _promql(view, key, source)):
        return None
    usual, threshold = shift.usual, shift.threshold
    return Measure(
        service=key.subject, signal=key.signal, metric=key.detail, query=query, usual=usual, threshold=threshold
    )


def _promql(view: Comparison, key: Key, source: Source) -> str:
    query = cite(view, key, source).query
    return "" if query.startswith("kubectl ") or len(query) > _MAX_QUERY else query


def _kinds(finding: Finding) -> list[str]:
    """The pods, and the kind of object that the finding tells a person to look at."""
    if finding.kind is Kind.NODE:
        return [f"Node/{finding.name}"]
    named = re.search(r"\b(?:describe|get) ([a-z]+)", finding.query)
    kind = _KIND_OF.get(named[1] if named else "", "Pod")
    return ["Pod"] if kind in ("Node", "Event") else [kind, "Pod"]
