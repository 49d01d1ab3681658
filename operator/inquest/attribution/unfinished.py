"""Whose unfinished work it is: a step that requests skip, or a queue that grows."""

from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inquest import thresholds as th
from inquest.attribution import flow, witnesses
from inquest.attribution.origins import Origin, Part, Split
from inquest.kube.findings import ChangeKind
from inquest.resource.hypothesis import Signal
from inquest.signals.comparison import Comparison
from inquest.signals.errors import new_errors
from inquest.signals.series import Floats, Ints, Key
from inquest.symptom import Harm, HarmKind, harms


def skipped_step(view: Comparison, harm: Harm) -> Split:
    """Each request that skips the step belongs to the first step that it skipped, in whichever service."""
    keys = [other.key for other in harms(view) if other.kind is HarmKind.SKIPPED_STEP] or [harm.key]
    firsts = view.once("first skipped", lambda: _first_skipped(view, keys))
    counts = Counter(firsts.get(trace, harm.key) for trace in _skipping(view, harm.key)[0].tolist())
    found: Split = defaultdict(float)
    for key, count in counts.items():
        for origin, part in _whose_step(view, key, set(firsts.values())).items():
            found[origin] += part * count / counts.total()
    return found


def _skipping(view: Comparison, key: Key) -> tuple[Ints, Floats]:
    """The traces that skip the step, and when each reached its start."""
    series = view.series(key)
    skipped = series[series.value == 0]
    return np.empty(0, np.int64) if skipped.trace is None else skipped.trace, skipped.time


def _first_skipped(view: Comparison, keys: list[Key]) -> dict[int, Key]:
    """For each trace, the step at which it left its usual way: in the deepest service, the last that it reached."""
    order = {key: len(view.graph.above(key.subject)) for key in keys}
    skips = sorted(
        (order[key], time, trace, key)
        for key in keys
        for trace, time in zip(*(each.tolist() for each in _skipping(view, key)), strict=True)
    )
    return {trace: key for _, _, trace, key in skips}


def _whose_step(view: Comparison, key: Key, stops: set[Key]) -> Split:
    name, callee = key.subject, next(iter(view.series(key).parties()), "")
    if not view.graph.callees(name) or any(error.peer is None for error in new_errors(view, name)):
        return {Origin(Part.OWN, name): 1.0}
    if not callee:
        return {Origin(Part.OWN, name, doubt="it may be acting on a wrong answer from a dependency"): 1.0}
    # Requests stop right after a call. The more kinds of request do so after the same callee, the likelier its answer.
    theirs = 1 - 1 / (sum(callee in view.series(other).parties() for other in stops) + th.MAJORITY)
    doubt = f"requests stop in {name} right after {callee} has answered, and either may be at fault"
    return {Origin(Part.OWN, callee, doubt=doubt): theirs, Origin(Part.OWN, name, doubt=doubt): 1 - theirs}


def backlog(view: Comparison, harm: Harm) -> Split:
    """A queue grows because more comes in, which is the producers' doing, or because less goes out."""
    holder = harm.key.subject
    if harm.key.detail != "queue_length":
        return {Origin(Part.OWN, holder): 1.0}
    found = consumers(view, harm.key)
    if len(found) != 1:
        return {Origin(Part.OWN, holder, doubt="it is not known whose queue that is"): 1.0}
    [consumer] = found
    if senders := _flooding(view, holder, consumer):
        doubt = "" if len(senders) == 1 and senders[0] != holder else "it is not known who sends the added messages"
        return {Origin(Part.MORE_CALLS, sender, holder, doubt=doubt): 1 / len(senders) for sender in senders}
    slower = view.requests("latency", consumer)
    if slower and slower.holds and slower.observed >= th.FITS * witnesses.pace(view, holder, consumer):
        parts = flow.split(view, "latency", slower.key)
        return {o._replace(part=Part.QUEUE) if o[:2] == (Part.OWN, consumer) else o: part for o, part in parts.items()}
    seen = has_stopped(view, holder, consumer) or new_errors(view, consumer) or inflow(view, holder)
    return {Origin(Part.QUEUE, consumer, holder, doubt="" if seen else "more messages may be coming in"): 1.0}


def consumers(view: Comparison, queue: Key) -> list[str]:
    """By a consumer group's name, by consumer spans, or else the service that the alert about the queue names."""
    labels = view.present.metrics.by_label(queue)
    longest = [label for label, length in labels.items() if length >= th.MAJORITY * max(labels.values())]
    named = {name for label in longest if (name := view.present.resolve(label)) in view.present.services}
    traces = view.past.traces
    consuming = {traces.names[service] for service in np.unique(traces.service[traces.consumes])}
    table = traces.table.filter(traces.consumes)
    reading = {name for label in longest for name in _readers(table, label)}
    subject = view.context.subject
    asked = {subject} if subject and subject != queue.subject and not view.requests("failures", subject) else set()
    return sorted((named & (consuming or named)) or reading or named or (consuming & {subject}) or consuming or asked)


def _readers(table: pa.Table, destination: str) -> list[str]:
    return list(pc.unique(table.filter(pc.equal(table["destination"], destination))["service"]).to_pylist())


def inflow(view: Comparison, holder: str) -> tuple[float, float] | None:
    """Messages a second that come in, in the baseline and in the window."""
    shift = view.metric(holder, "queue_in")
    return (shift.usual, shift.observed) if shift else None


def has_stopped(view: Comparison, holder: str, consumer: str) -> bool:
    out = view.metric(holder, "queue_out", rises=False) or view.metric(consumer, "requests", rises=False)
    out = out or view.shift(Key(Signal.LOG, consumer), rises=False)
    if out and out.usual:
        return out.observed <= th.QUIET * out.usual
    key = Key(Signal.DURATION, consumer)
    return len(view.past.get(key)) >= th.FEW and not len(view.series(key)) and len(view.present.traces.time) > 0


def _flooding(view: Comparison, holder: str, consumer: str) -> list[str]:
    """Those that send more. The holder itself if more comes in, or more is consumed, from nobody who is known."""

    def rose(rate: tuple[float, float] | None) -> bool:
        return bool(rate and rate[1] >= th.FACTOR * rate[0] and rate[1])

    callers = {*view.graph.callers(holder), *view.graph.callers(consumer)} - {consumer}
    senders = [name for name in sorted(callers) if rose(view.rate(name, peer=holder))]
    started = (
        name for name in sorted(callers) for change in witnesses.changes(view, name) if change.kind is ChangeKind.JOB
    )
    senders = senders or list(started)
    logged = view.changed(Key(Signal.LOG, consumer)) and not new_errors(view, consumer)
    more = rose(inflow(view, holder)) or rose(view.rate(consumer)) or logged
    return (
        (senders or [holder])
        if more
        or (any(rose(view.rate(name, peer=holder)) for name in senders) and not has_stopped(view, holder, consumer))
        else []
    )
