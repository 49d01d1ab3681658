"""What a model or an outside agent starts from: the harm, its shares, what changed, and what could not be compared."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, zip_longest

from inquest import thresholds as th
from inquest.agent import rules
from inquest.agent.state import State, Trial
from inquest.attribution import shares
from inquest.evidence.recording import Recording
from inquest.evidence.source import Past
from inquest.evidence.tables import TELEMETRY
from inquest.llm.brief import Brief, Refusal
from inquest.resource.hypothesis import Signal
from inquest.signals import wording
from inquest.signals.comparison import Comparison, Shift
from inquest.signals.logs import is_trouble
from inquest.signals.meaning import meaning_of
from inquest.signals.series import Key
from inquest.symptom import Harm, calls_known, scope
from inquest.verify import predictions
from inquest.verify.outcome import Outcome, Rule

MAX_OBSERVATIONS = 60


def brief(state: State) -> Brief:
    run, view, trials = state["run"], state["view"], state.get("trials", [])
    past, source = Past(run.source, state["timing"].cut), run.source
    evidence = replace(view.context.telemetry, objects=state["question"].state.objects)
    unset = any(gap.table == "metrics" and gap.unset for gap in evidence.gaps)
    return Brief(
        spec=run.spec,
        source=past,
        evidence=evidence,
        baseline=view.past.window,
        incident=view.window,
        edges=view.graph.edges,
        harms=tuple(line for harm in state["harms"][:3] for line in _attributed(view, harm)),
        observations=tuple(_observations(state))[:MAX_OBSERVATIONS],
        limits=tuple(_limits(view)),
        leads=tuple(rules.propose(state["candidates"], faint=True)),
        failed=tuple(Refusal(t.hypothesis, reason(t.outcome)) for t in trials if t.outcome.rule and not t.outcome.open),
        unexplained=tuple(unexplained(trials)),
        promql=bool(source.manifest.queries) if isinstance(source, Recording) else not unset,
        signals=partial(_signals, view),
        unmeasurable=lambda prediction: predictions.unmeasurable(view, prediction, past),
    )


def reason(outcome: Outcome) -> str:
    """All that a proposer may learn of a failed test. Only a refusal before the test rests on no held-back value."""
    return outcome.why if outcome.rule is Rule.MEASURABLE else str(outcome.rule)


def unexplained(trials: list[Trial]) -> list[str]:
    """The places that are proven while the why is not."""
    proofs = [proof for each in trials if (proof := each.outcome.proof)]
    return list(dict.fromkeys(p.name for p in proofs if p.explanation and p.explanation.general and not p.trigger))


def _attributed(view: Comparison, harm: Harm) -> Iterator[str]:
    found = shares(view, harm)[:3]
    yield wording.sentence(str(harm)) if harm.measure else _line(harm.shift)
    parts = [f"{wording.percent(share.fraction)} starts at {share.name}" for share in found]
    rest = max(1 - sum(share.fraction for share in found), 0)
    yield f"- {', '.join([*parts, f'{rest:.0%} is unexplained'])}"
    yield from (f"- {share.name} is in doubt: {share.doubt}" for share in found[:1] if share.doubt)


def _observations(state: State) -> Iterator[str]:
    """Each kind of change takes its turn, so that a hundred slow routes cannot bury one missing log line."""
    view, context = state["view"], state["view"].context
    ranked = [candidate.name for candidate in state["candidates"]]
    names = list(dict.fromkeys([*ranked, *scope(view)]))
    moved = [shift for name in names for _, shift in predictions.offered(view, name) if shift and shift.size >= 1]
    # Of one kind, each service's clearest change comes before any service's second.
    kinds: dict[tuple[Signal, bool], dict[str, list[str]]] = {}
    for shift in (shift for shift in moved if not shift.key.route and _is_telling(shift)):
        kind = kinds.setdefault((shift.key.signal, bool(shift.key.peer)), {})
        kind.setdefault(shift.key.subject, []).append(_line(shift))
    groups = [
        [finding.statement for finding in context.findings[:8]],
        [change.statement for change in context.changes if change.time >= context.onset - th.LOOKBACK][:-5:-1],
        [line for name in names for line in _at_limit(view, name)],
        [line for name in names for line in _replaced([s for s in moved if s.key.subject == name])],
        *(_in_turn(list(kind.values())) for kind in kinds.values()),
    ]
    return iter(dict.fromkeys(_in_turn(groups)))


def _in_turn(groups: list[list[str]]) -> list[str]:
    return list(filter(None, chain.from_iterable(zip_longest(*groups))))


def _is_telling(shift: Shift) -> bool:
    """So little lies before the cut that a change may be plain and not yet sure."""
    if shift.key.signal is Signal.STEP:
        return shift.usual >= th.ALWAYS or shift.holds
    if shift.key.signal is Signal.LOG:
        return is_trouble(shift.key.detail) and shift.rises
    return shift.holds or (shift.rises and shift.size >= th.FACTOR)


def _at_limit(view: Comparison, name: str) -> Iterator[str]:
    """A resource at its limit matters even where no baseline shows that it is new."""
    for metric in ("cpu_of_limit", "memory_of_limit"):
        key = Key(Signal.METRIC, name, metric)
        if len(values := view.series(key).value) and values[-1] >= th.SATURATED:
            shift = view.shift(key)
            before = f"was {wording.percent(shift.usual)}" if shift else "its baseline is too short to compare"
            if not shift or shift.usual < th.SATURATED:
                yield f"{name}: metric {metric} is at {wording.percent(values[-1])}; {before}"


def _replaced(moved: list[Shift]) -> Iterator[str]:
    """A new error line, and the usual line that has become rarer by the most alike amount."""
    lines = [shift for shift in moved if shift.key.signal is Signal.LOG and shift.key.detail]
    gone = [shift for shift in lines if not shift.rises]
    for new in [s for s in lines if s.rises and not s.usual and is_trouble(s.key.detail) and gone][:1]:
        old = min(gone, key=lambda shift: abs(shift.change - new.change))
        rate = wording.amount(new.key, new.observed)
        yield f'{new.key.subject}: new at {rate}: "{new.key.detail[:90]}", in place of "{old.key.detail[:90]}"'


def _line(shift: Shift) -> str:
    """Numbers first, where no clipping reaches them, and the series as a prediction names it."""
    key = shift.key
    before, after = (wording.amount(key, value) for value in (shift.usual, shift.observed))
    stops = (
        "requests stop early, " if key.signal is Signal.STEP and not shift.rises and shift.usual >= th.ALWAYS else ""
    )
    return f"{key.subject}: {stops}{before} → {after}, {predictions.spelled(key)}"


def _signals(view: Comparison, subject: str) -> list[str]:
    lines = []
    for key, shift in predictions.offered(view, subject):
        if shift is None:
            lines.append(f"too little data to compare\t{predictions.spelled(key)}")
            continue
        moved = ("rises" if shift.rises else "falls") if shift.size >= 1 else "steady"
        amounts = " → ".join(wording.amount(key, value) for value in (shift.usual, shift.observed))
        lines.append(f"{moved} {amounts} (n={shift.count})\t{predictions.spelled(key)}")
    return lines or [predictions.unknown(view, subject)]


def _limits(view: Comparison) -> Iterator[str]:
    """How much there is to compare with, and where it is too little."""
    lengths = [f"{seconds:.0f} s of {table}" for table in TELEMETRY if (seconds := view.past.extent(table).seconds)]
    step = f" Metrics have a step of {view.past.metrics.step:g} s." if view.past.metrics.step else ""
    yield f"The baseline is {wording.listing(lengths)}.{step}" if lengths else "There is no baseline."
    if not view.context.onset_seen:
        yield "No series shows an onset, so it is only presumed."
    keys = [key for key in view.present.series if key.signal is Signal.METRIC and not key.route and not key.peer]
    short = [key for key in keys if len(view.past.get(key)) < th.MIN_BASELINE]
    if short:
        names = sorted({key.detail for key in short}, key=lambda name: meaning_of(short[0]._replace(detail=name)).role)
        yield f"{len(short)} of {len(keys)} metric series have too short a baseline to compare: {', '.join(names)}"
    if view.past.metrics.series and not view.present.metrics.series:
        yield "No metric has a sample between the onset and the cut."
    if blind := [name for name in scope(view) if not any(view.requests(m, name) for m in ("latency", "failures"))]:
        yield f"Services whose requests could not be compared ({len(blind)}): {', '.join(blind)}"
    if (subject := view.context.subject) and not calls_known(view, subject):
        yield f"It is not known what {subject} calls."
