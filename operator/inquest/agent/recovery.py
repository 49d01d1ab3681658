"""One look at a confirmed incident: has the symptom ended, or has the cause gone without it?

A look costs each source one request. Kubernetes' state is read in full only when the watched objects have changed, or
to settle an outcome. What could not be read changes nothing: a missing sample is neither calm nor harm.
"""

import time
from collections.abc import Callable
from datetime import datetime

import numpy as np

from inquest import thresholds as th
from inquest.errors import SourceError
from inquest.evidence.tables import Evidence, Window
from inquest.kube import Cluster
from inquest.kube.findings import Finding
from inquest.mechanism import trigger
from inquest.resource.base import moment
from inquest.resource.diagnosis import Diagnosis
from inquest.resource.recovery import Measure, Outcome, Recovery
from inquest.resource.spec import Spec
from inquest.settings.controller import OperatorSettings
from inquest.signals import wording
from inquest.signals.meaning import meaning
from inquest.signals.series import Floats
from inquest.sources.checkups import Checkups, digest
from inquest.symptom import HarmKind

QUICK_READS = 4  # Full reads that may follow each other at once. A pod that keeps restarting then gets fewer,
LONGEST_PAUSE = 32  # down to one in this many looks.
_MERGE: dict[str, Callable[..., Floats]] = {"sum": np.nansum, "max": np.fmax.reduce, "min": np.fmin.reduce}


class Look:
    def __init__(
        self,
        checkups: Checkups,
        limits: OperatorSettings,
        namespace: str,
        spec: Spec,
        verdict: Diagnosis,
        so_far: Recovery,
    ) -> None:
        assert verdict.work.watch and verdict.work.cut
        self._checkups, self._limits, self._namespace, self._spec = checkups, limits, namespace, spec
        self._verdict, self._watch, self._cut = verdict, verdict.work.watch, verdict.work.cut.timestamp()
        self._work, self._now = so_far.work.model_copy(deep=True), time.time()
        self._cluster: Cluster | None = None
        self._findings: list[Finding] = []
        self._places_calm: bool | None = None
        self._ended = self._draining = False
        self._gap = ""

    def take(self, *, last: bool) -> Recovery:
        """With `last`, the time for following is over."""
        work, watch = self._work, self._watch
        if watch.symptom:
            try:
                self._measure(watch.symptom)
            except SourceError as error:
                self._gap = str(error)
        calm = self._ended
        if calm or last or self._needs_reading():
            self._read_state()
        gone = self._causes_gone()
        if gone is not None:
            work.gone_since = (work.gone_since or moment(self._now)) if gone else None
        work.looks += 1

        settled = self._long_gone and (self._cluster is not None or not watch.objects)
        if watch.symptom:
            late = _lasted(work.gone_since, work.measured_until) >= watch.lag
            persists = settled and late and not (work.calm_since or self._draining or self._gap)
        else:
            others = [each for each in self._findings if {each.name, *each.victims} & set(watch.services)]
            if self._cluster:
                work.calm_since = (work.calm_since or moment(self._now)) if gone and not others else None
            calm = settled and _lasted(work.calm_since, moment(self._now)) >= self._limits.calm
            persists = settled and any(not each.settling for each in others)
        if calm:
            return self._recovered()
        if persists:
            return self._persists()
        seen = "The cause is gone. Waiting to see the symptom end." if work.gone_since else "The symptom goes on."
        seen = f"The symptom has been absent since {_clock(work.calm_since)}." if work.calm_since else seen
        seen = f"It could not be measured: {self._gap}" if self._gap else seen
        if last:
            message = f"No recovery was seen within operator.follow ({_span(self._limits.follow)}). {seen}"
            return Recovery(outcome=Outcome.EXPIRED, message=message, total_harm=self._total())
        return Recovery(message=seen, work=work)

    @property
    def _long_gone(self) -> bool:
        return _lasted(self._work.gone_since, moment(self._now)) >= self._limits.calm + self._watch.lag

    def _measure(self, symptom: Measure) -> None:
        work, watch, began = self._work, self._watch, self._verdict.work.onset or self._verdict.work.presumed_onset
        start = work.measured_until or began
        window = Window(start.timestamp() if start else self._cut, self._now)
        places = [cause.measure for cause in watch.causes if cause.measure]
        queries = list(dict.fromkeys(filter(None, [symptom.query, watch.requests, *(each.query for each in places)])))
        if queries:
            grid, answers = self._checkups.metrics(queries, window, watch.step)
            read = dict(zip(queries, answers, strict=True))
            sizes = [_excess(each, _merged(read[each.query], each.metric)) for each in places]
            if all(len(each) and np.isfinite(each[-1]) for each in sizes):
                # Once a cause is gone, a single bad sample does not bring it back.
                self._places_calm = all((np.nanmean(each) if work.gone_since else each[-1]) < 1 for each in sizes)
        if symptom.query:
            times, seconds = grid.first + grid.step * np.arange(grid.size, dtype=float), float(grid.step)
            values = _merged(read[symptom.query], symptom.metric)
            rates = _merged(read[watch.requests], "requests") if watch.requests else np.full(grid.size, np.nan)
        else:
            failed, durations = self._checkups.requests(self._namespace, symptom.service, window)
            sample = failed if watch.harm == HarmKind.FAILURES else durations
            times, seconds, rates = np.array([self._now]), window.seconds, np.array([np.nan])
            values = np.array([sample.mean() if len(sample) >= th.FEW else np.nan])
        known = np.isfinite(values)
        if len(values) and not known.any():
            raise SourceError(f"There are no new samples of {symptom.service}.")
        self._count(symptom, times[known], values[known], np.nan_to_num(rates[known], nan=watch.rate) * seconds)

    def _count(self, symptom: Measure, times: Floats, values: Floats, requests: Floats) -> None:
        """Adds up the harm, as far as a calm stretch that is long enough. One that the verdict outlasted is a pause.

        A stretch is calm while its mean is within the threshold, as ordinary errors take single samples beyond it.
        """
        over = all(cause.recovered for cause in self._verdict.causes)
        work, excess = self._work, _excess(symptom, values)
        self._draining = self._watch.harm == HarmKind.BACKLOG and len(values) > 1 and values[-1] < values[0]
        for at, size, added in zip(times, excess, (values - symptom.usual) * requests, strict=True):
            work.measured_until = moment(at)
            margin = work.calm_margin + 1 - max(float(size), 0.0)
            if margin <= 0:
                work.calm_since, work.calm_margin, work.harm = None, 0.0, work.harm + float(added)
            elif at > self._cut:
                work.calm_margin = margin
                work.calm_since = work.calm_since or moment(at)
            self._ended = size < 1 and _lasted(work.calm_since, work.measured_until) >= self._limits.calm
            if self._ended and (over or work.measured_until > self._watch.seen):
                return

    def _needs_reading(self) -> bool:
        work, watch = self._work, self._watch
        if not watch.objects or (work.next_read and self._now < work.next_read.timestamp()):
            return False
        if self._long_gone:
            return True
        watched = sorted(watch.objects)[work.looks % len(watch.objects)]
        try:
            table = self._checkups.objects(self._namespace, watched)
        except SourceError as error:
            self._gap = str(error)
            return False
        return digest(table, self._namespace, watched, watch.workloads) != (watch.objects | work.objects)[watched]

    def _read_state(self) -> None:
        work, watch = self._work, self._watch
        state = self._checkups.backends.source(self._namespace).state(not_before=0)
        work.reads += 1
        pause = min(2 ** (work.reads - QUICK_READS), LONGEST_PAUSE) if work.reads > QUICK_READS else 0
        work.next_read = moment(self._now + pause * self._limits.follow_interval)
        if len(state.gaps) > watch.gaps or not len(state.objects):
            self._gap = state.gaps[-1].message if state.gaps else "Kubernetes' state is empty."
            return
        self._cluster = Cluster(state, self._namespace)
        self._findings = [each for each in self._cluster.findings(Evidence(), self._spec) if each.weight >= th.HARMFUL]
        work.objects = {each: digest(state.objects, self._namespace, each, watch.workloads) for each in watch.objects}
        blamed = {(cause.name, cause.finding) for cause in watch.causes}
        work.findings_gone = not any((each.name, each.fault) in blamed for each in self._findings)

    def _causes_gone(self) -> bool | None:
        """None if that cannot be told."""
        causes = self._watch.causes
        if any(cause.finding for cause in causes) and not self._work.findings_gone:
            return False
        if not all(cause.finding or cause.measure for cause in causes):
            return None
        return self._places_calm if any(cause.measure for cause in causes) else True

    def _recovered(self) -> Recovery:
        ended, onset = self._work.calm_since, self._verdict.work.onset
        assert ended
        seconds = round((ended - onset).total_seconds()) if onset else None
        change, total = self._change(ended), self._total()
        remains = bool(self._cluster and self._watch.objects and not self._work.findings_gone)
        parts = [
            f"The symptom ended by {_clock(ended)}" + (f", after {_span(seconds)}" if seconds else ""),
            total and f"In all: {total}",
            f"Just before: {change}" if change else "No Kubernetes change was seen just before it",
            "Kubernetes' state still shows the cause" * remains,
        ]
        return Recovery(
            change=change,
            duration_seconds=seconds,
            ended_at=ended,
            message=" ".join(f"{part}." for part in parts if part),
            outcome=Outcome.CAUSE_REMAINS if remains else Outcome.RECOVERED,
            total_harm=total,
        )

    def _persists(self) -> Recovery:
        assert self._work.gone_since
        if not self._cluster:
            self._read_state()
        change = self._change(self._work.gone_since)
        named = wording.listing([f"{cause.name} ({cause.fault})" for cause in self._verdict.causes])
        message = f"The cause, {named}, was gone by {_clock(self._work.gone_since)}, but the symptom goes on."
        message += f" Just before: {change}." if change else ""
        return Recovery(change=change, message=message, outcome=Outcome.PERSISTS, total_harm=self._total())

    def _change(self, before: datetime) -> str:
        """The last change to a culprit, else to its chain, else to anything just before. Never the trigger itself."""
        causes, end = self._verdict.causes, before.timestamp()
        # What was done before the state last showed the fault did not fix it.
        since = self._watch.seen.timestamp() + 1 if self._watch.objects else self._cut
        changes = [
            change
            for change in (self._cluster.fixes() if self._cluster else ())
            if max(since, end - th.LOOKBACK) <= change.time <= end
            if not any(trigger.told(change) in cause.trigger for cause in causes)
        ]
        culprits, chain = {cause.name for cause in causes}, {name for cause in causes for name in cause.path}
        found = (
            [change for change in changes if change.services & culprits]
            or [change for change in changes if change.services & chain]
            or [change for change in changes if change.time >= end - self._watch.lag - th.TAKES_EFFECT]
        )
        return trigger.told(found[-1]) if found else ""

    def _total(self) -> str:
        symptom, harm = self._watch.symptom, self._work.harm
        if not symptom or harm < 1:
            return ""
        about = float(f"{harm:.2g}")
        if self._watch.harm == HarmKind.WAITING and "_p" not in symptom.metric:  # Percentiles do not add up.
            return f"about {_span(about)} of added waiting at {symptom.service}"
        verb = {HarmKind.FAILURES: "failed", HarmKind.REJECTIONS: "rejected"}.get(HarmKind(self._watch.harm))
        return f"about {about:,.0f} {verb} requests at {symptom.service}" if verb else ""


def _merged(series: Floats, metric: str) -> Floats:
    return np.where(np.isnan(series).all(axis=0), np.nan, _MERGE[meaning(metric).merge](series, axis=0))


def _excess(measure: Measure, values: Floats) -> Floats:
    """0 at the usual value, and 1 at the threshold, whether it is above or below."""
    return (values - measure.usual) / (measure.threshold - measure.usual)


def _lasted(since: datetime | None, until: datetime | None) -> float:
    return (until - since).total_seconds() if since and until else -1.0


def _clock(at: datetime) -> str:
    return f"{at:%H:%M:%S} UTC"


def _span(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{seconds:.0f} s" if seconds < 120 else f"{hours:,} h {minutes} min" if hours else f"{minutes} min"
