"""The verifier: the one way to Confirmed, whoever proposes.

A hypothesis passes if its predictions come true on held-back data, at a bar that rises with each hypothesis tested,
and if triage of that same data finds the culprit's anomaly to be its own, connected and unrivalled.
"""

import math
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from inquest.analysis import thresholds as th
from inquest.analysis.detect import Comparison, Shift, looks_back
from inquest.analysis.graph import CallGraph
from inquest.analysis.measures.logs import WILDCARD, masked
from inquest.analysis.measures.metrics import Metrics
from inquest.analysis.measures.series import Key
from inquest.analysis.triage import triage
from inquest.analysis.triage.clues import FAILING, LAGGING, RESOURCES, Clue, Lead, Scene, best, gather, read
from inquest.analysis.triage.naming import name_fault, named_with
from inquest.analysis.triage.state import HARMFUL
from inquest.analysis.triage.weighing import only_metrics
from inquest.evidence.source import Source
from inquest.evidence.tables import Window
from inquest.faults import Fault
from inquest.kube import Cluster
from inquest.kube.findings import Finding
from inquest.proof import checks
from inquest.proof.cut import Cut
from inquest.proof.heldback import HeldBack
from inquest.resource.diagnosis import Check, Reason
from inquest.resource.hypothesis import Hypothesis, Kind, Prediction, Signal


@dataclass(frozen=True)
class Outcome:
    reason: Reason
    """Verified, NotReproduced, NotProven, or AwaitingData while more data could still decide it."""
    why: str = ""
    checks: list[Check] = field(default_factory=list)
    lead: Lead | None = None
    """What the held-back data makes of the culprit."""
    recovered: bool = False
    lacking: Reason = Reason.NOT_PROVEN
    """What waiting comes to if no more data arrives."""

    @property
    def otherwise(self) -> Reason:
        return self.lacking if self.reason is Reason.AWAITING_DATA else self.reason


class Verifier:
    """One look at what lies past the cut, against the baseline of `scene`."""

    def __init__(self, source: Source, cut: Cut, cluster: Cluster, held: HeldBack, scene: Scene, leads: list[Lead]):
        self._source, self._cut, self._cluster, self.held = source, cut, cluster, held
        self.recall(scene, leads)
        past = scene.comparison
        self._comparison = Comparison(past.past, past.baseline, held.measures, past.ramps, trim=True)
        graph = CallGraph(scene.graph.edges | held.measures.edges)
        self.scene = replace(scene, comparison=self._comparison, window=held.window, graph=graph)
        self.shifts = self._comparison.survey(held.looks, th.detection())
        self.leads = triage(self.scene, self.shifts)
        self._second: tuple[float, list[Finding]] | None = None

    def recall(self, scene: Scene, leads: list[Lead]) -> None:
        """Take note of what was seen before the cut."""
        self._before, self._earlier = scene, {lead.name: lead for lead in leads}

    def test(self, hypothesis: Hypothesis, number: int) -> Outcome:
        """`number` counts the hypotheses of this Investigation, from 1."""
        if number > th.MAX_TESTS:
            return Outcome(Reason.NOT_PROVEN, "too many hypotheses have been tried")
        if not hypothesis.predictions:
            return Outcome(Reason.NOT_PROVEN, "it makes no prediction")
        bar, name = th.proof(number), hypothesis.name
        measured = [self._spelled_out(p) for p in hypothesis.predictions if p.signal is not Signal.STATE]
        compared = [(p, self._compare(p, bar)) for p in measured]
        done = [self._check(p, shift, bar) for p, shift in compared]
        held = [shift for _, shift in compared if shift and shift.holds]
        if len(held) < len(compared):
            return self._unmet([shift for _, shift in compared], done)

        known = {(shift.key, shift.rises) for shift in self.shifts}
        new = [shift for shift in held if (shift.key, shift.rises) not in known]
        leads = triage(self.scene, [*self.shifts, *new]) if new else self.leads
        lead = next((lead for lead in leads if lead.name == name), None)
        if lead is None:
            return Outcome(Reason.NOT_PROVEN, f"nothing that was predicted is a sign of trouble in {name}", done)
        if not lead.stands:
            early = not lead.cleared and self.held.seconds < th.ENOUGH_FRESH and not lead.finding
            return Outcome(Reason.AWAITING_DATA if early else Reason.NOT_PROVEN, lead.cleared or lead.doubt, done, lead)
        if lead.finding:
            stated = {p.detail for p in hypothesis.predictions if p.signal is Signal.STATE and p.subject == name}
            if not stated <= {lead.finding.fault, ""} or not (stated or self._about(lead, held)):
                return Outcome(Reason.NOT_PROVEN, "Kubernetes' state shows something else", done, lead)
            return self._test_state(lead, lead.finding, bar, done)
        if len(measured) < len(hypothesis.predictions):
            return Outcome(Reason.NOT_PROVEN, "Kubernetes' state does not show that", done, lead)
        if not (own := self._about(lead, held)):
            return Outcome(Reason.NOT_PROVEN, f"the predictions are not about {name}'s own trouble", done, lead)
        if not any(self._agreed(shift) for shift in own):
            return Outcome(Reason.NOT_PROVEN, "nothing before the cut agrees", done, lead)
        earlier = self._earlier.get(name)
        led = earlier is None or earlier.stands or (earlier.close_call and not self.scene.mapped)
        if earlier and not led and only_metrics(lead):
            return Outcome(Reason.NOT_PROVEN, f"before the cut, {earlier.cleared or earlier.doubt}", done, lead)
        if (surge := self._unsettled_surge(lead)) is not None:
            return Outcome(Reason.AWAITING_DATA, f"traffic to {surge} has risen too, and may be behind it", done, lead)
        if rival := self._overshadowed(lead):
            return Outcome(Reason.NOT_PROVEN, f"before the cut, the trouble with {rival} was weightier", done, lead)
        return self._verified(lead, own[0], done)

    def ownership(self, victim: Lead) -> list[Check]:
        """The check that a victim fails: that its trouble starts with it. It can confirm nothing, and costs nothing."""
        if not victim.shifts or not self.held.looks:
            return []
        bar, shift = th.proof(1), victim.shifts[0]
        signal = Signal.OWN_TIME if best(victim.clues, *LAGGING) is shift else Signal.ERRORS
        own = self._comparison.compare(Key(signal, victim.name), True, self.held.window, bar)
        if own and not own.holds:
            return [checks.of_shift(own, bar, self._source)]
        return [checks.of_inheritance(shift, victim.victim_of, bar, self._source)]

    def _spelled_out(self, prediction: Prediction) -> Prediction:
        """Part of an operation's name, a step or a template stands for the series that has it and shifted most."""
        known = {*self._comparison.past.series, *self.held.measures.series}
        signal, subject, detail = key = _key(prediction)
        if key in known or signal is Signal.METRIC:
            return prediction
        part = re.compile(".*".join(map(re.escape, masked(detail).split(WILDCARD))), re.I)
        matches = sorted(
            k for k in known if k[:2] == (signal, subject) and (detail in k.detail or part.search(k.detail))
        )
        shifted = {s.key: s.strength for s in self.shifts if s.rises == (prediction.direction == "rises")}
        chosen = max(matches, key=lambda match: shifted.get(match, 0.0), default=key)
        return prediction.model_copy(update={"detail": chosen.detail})

    def _compare(self, prediction: Prediction, bar: th.Bar) -> Shift | None:
        key = _key(prediction)
        if prediction.promql and prediction.signal is Signal.METRIC and key not in self._comparison.past.series:
            self._fetch(key, prediction.promql)
        return self._comparison.first(key, prediction.direction == "rises", self.held.looks, bar)

    def _fetch(self, key: Key, promql: str) -> None:
        """Both sides of a metric that only this hypothesis names. The rows must themselves say whose they are."""
        earlier = Window(self._comparison.baseline.start, self._cut.time)
        for measures, window in ((self._comparison.past, earlier), (self.held.measures, self.held.whole)):
            if window.seconds:
                rows = self._source.metric(key.detail, promql, window).during(window).metrics
                measures.series.update({k: s for k, s in Metrics(rows).series.items() if k == key})

    def _check(self, prediction: Prediction, shift: Shift | None, bar: th.Bar) -> Check:
        if shift is None:
            return checks.without_data(_key(prediction), prediction.direction == "rises", self.held.whole)
        return checks.of_shift(shift, bar, self._source, prediction.promql)

    def _unmet(self, shifts: list[Shift | None], done: list[Check]) -> Outcome:
        """Wait while data is lacking or the sign is there but faint; give up once enough has shown none."""
        if any(shift is None for shift in shifts):
            return Outcome(
                Reason.AWAITING_DATA,
                "there is no held-back data for its prediction",
                done,
                lacking=Reason.NO_FRESH_DATA,
            )
        absent = any(shift and not shift.hits for shift in shifts)
        if absent and self.held.seconds >= max(th.ENOUGH_FRESH, 2 * self._cut.step):
            return Outcome(Reason.NOT_REPRODUCED, "that was gone after the cut", done)
        faint = not absent and any(shift and shift.hits >= th.detection().events for shift in shifts)
        why = "that is too faint after the cut to prove" if faint else "that was gone after the cut"
        return Outcome(Reason.AWAITING_DATA, why, done, lacking=Reason.NOT_PROVEN if faint else Reason.NOT_REPRODUCED)

    @staticmethod
    def _about(lead: Lead, held: list[Shift]) -> list[Shift]:
        """The predictions that show the lead's own trouble. Side signs count only if it has no better."""
        clues = {clue: shifts for clue, shifts in lead.clues.items() if clue is not Clue.ODD} or lead.clues
        own = {shift.key for shifts in clues.values() for shift in shifts}
        return [shift for shift in held if shift.key in own]

    def _agreed(self, shift: Shift) -> bool:
        """The same sign, or another of the same culprit, must have been there before the cut."""
        earlier = self._earlier.get(shift.key.subject)
        if earlier and earlier.shifts and earlier.shifts[0].stale and not best(earlier.clues, *RESOURCES):
            return False
        late = self._resumes_late(shift)
        if shift.total > 1 and earlier and not earlier.cleared and not late:
            return True
        bar = th.proof(1) if late else th.detection(1)
        found = self._before.comparison.first(shift.key, shift.rises, looks_back(self._before.window), bar)
        return found is not None and found.holds

    def _resumes_late(self, shift: Shift) -> bool:
        """Harm that follows a long calm may be new, and a faint sign before the cut is then no tie to the incident."""
        calm = max(th.BURST_GAP, self._cut.lookback) + 1.5 * self._cut.step
        harm = (meant := read(shift)) is not None and meant[0] in (*FAILING, *LAGGING)
        return harm and shift.began is not None and shift.began > self._cut.time + calm

    def _unsettled_surge(self, lead: Lead) -> str | None:
        """Spans show an overloaded service before a slow rate shows the demand. Until it does, blame waits."""
        for name in (lead.name, *self.scene.graph.callers(lead.name)) if Clue.DEMAND not in lead.clues else ():
            key = Key(Signal.METRIC, name, "requests")
            factors = (scene.factor(name, "requests") or 0.0 for scene in (self._before, self.scene))
            risen = max(factors) >= th.gauge("requests").ratio or self._spans_multiplied(name)
            if risen and not len(self._comparison.after(key, self.held.whole)):
                return name
        return None

    def _spans_multiplied(self, name: str) -> bool:
        """Whether a live run, which can wait for the rate, sees far more requests in spans that are no sample."""
        key, comparison, whole = Key(Signal.OWN_TIME, name), self._comparison, self.held.whole
        if not self._source.live or comparison.past.sampled("spans", name) or len(comparison.before(key)) < 2:
            return False
        usual = len(comparison.before(key)) / (comparison.baseline.end - comparison.before(key).time[0])
        return bool(len(comparison.after(key, whole)) > th.EVENT_FACTOR * usual * whole.seconds)

    def _overshadowed(self, lead: Lead) -> str | None:
        """When the true cause has ended, what is left after the cut is noise, and must not inherit the verdict."""
        earlier, lasting = self._earlier.get(lead.name), {other.name for other in self.leads if not other.cleared}
        mine = earlier.weight if earlier and not earlier.cleared else 0.0
        gone = (other for other in self._earlier.values() if other.stands and other.name not in lasting)
        return next((other.name for other in gone if other.weight > max(1.5 * mine, lead.weight)), None)

    def _verified(self, lead: Lead, shift: Shift, done: list[Check]) -> Outcome:
        """The place is proven. Resource metrics and pod states come later than spans, and may still name the fault."""
        if lead.name == shift.key.subject and Clue.DEMAND not in lead.clues:
            lead = self._without_stray_failures(lead, shift)
            lead = self._with_resources(lead) if lead.kind is Kind.SERVICE else lead
        pending = lead.fault in (Fault.LATENCY, Fault.NETWORK_DELAY) and self._resources_lag(lead.name)
        pending |= lead.fault in (Fault.ERRORS, Fault.LATENCY) and self._one_pod_so_far(lead)
        if lead.fault is Fault.BAD_ROLLOUT:
            pending = (second := self._second_read()) is None
            taken, findings = second or (0.0, [])
            if found := next((f for f in findings if f.name == lead.name and f.weight >= HARMFUL), None):
                lead = replace(lead, finding=found, fault=found.fault)
                done = [*done, checks.of_state(found, taken)]
        signs = [shift, *(shifts[0] for clue, shifts in lead.clues.items() if clue in (*FAILING, *LAGGING))]
        calm = all(self._calm_at_last(sign) for sign in signs)
        ended, whole = self._cut.ended, self.held.whole
        recovered = calm and shift.window != whole if ended is None else calm or ended > self.held.tail.start
        if pending and self._source.live and self.held.read_at < self._cut.time + th.NAMING_WAIT:
            why = "the place is proven, and slower data may yet say why"
            return Outcome(Reason.AWAITING_DATA, why, done, lead, recovered, lacking=Reason.VERIFIED)
        return Outcome(Reason.VERIFIED, "", done, lead, recovered)

    def _without_stray_failures(self, lead: Lead, proven: Shift) -> Lead:
        """Failures that would not pass the proof must not name or describe a culprit that another sign has proven."""
        failures = [shift for clue in FAILING for shift in lead.clues.get(clue, ())]
        again = (self._comparison.first(s.key, s.rises, self.held.looks, th.proof(1)) for s in failures)
        if not failures or proven.key in {s.key for s in failures} or any(s and s.holds for s in again):
            return lead
        lead = replace(lead, clues={clue: shifts for clue, shifts in lead.clues.items() if clue not in FAILING})
        name_fault(lead, self.scene)
        return lead

    def _calm_at_last(self, shift: Shift) -> bool:
        last = self._comparison.compare(shift.key, shift.rises, self.held.tail, th.detection())
        return self._cut.ended is not None if last is None else not last.holds

    def _with_resources(self, lead: Lead) -> Lead:
        """For the name alone, samples from before the cut or across it count too."""
        past = self._before.comparison
        across = Comparison(past.past, past.baseline, self.held.measures, past.ramps)
        keys = [key for key in self.held.measures.metrics.series if key.subject == lead.name]
        late = (across.first(key, True, looks_back(self.held.window), th.detection(1)) for key in keys)
        clues = gather(shift for shift in late if shift and shift.holds and shift.hits >= 0.7 * shift.total).get(
            lead.name, {}
        )
        if (earlier := self._earlier.get(lead.name)) and not earlier.cleared:
            clues = earlier.clues | clues
        return named_with(lead, clues, replace(self.scene, comparison=across, window=self.held.window))

    def _resources_lag(self, name: str) -> bool:
        """Whether no CPU sample yet lies mostly after the onset."""
        key = Key(Signal.METRIC, name, "cpu")
        times = [*self._comparison.past.get(key).time[-1:], *self.held.measures.get(key).time[-1:]]
        began = self._before.began.get(name, self._cut.time)
        return bool(times) and times[-1] < began + max(self._comparison.past.lookback("cpu"), th.RESOURCE_DELAY)

    def _one_pod_so_far(self, lead: Lead) -> bool:
        """Whether one of several pods has most bad requests. More spans will show if its siblings are sound."""
        sides = filter(None, (lead, self._earlier.get(lead.name)))
        bad = [shift for side in sides if (shift := best(side.clues, Clue.FAILS) or best(side.clues, Clue.SLOW))]
        serving = self._before.comparison.after(Key(Signal.ERRORS, lead.name), self._before.window).parties()
        pods = sum((shift.parties for shift in bad), Counter[str]())
        return len(serving) > 1 and max(pods.values(), default=0) > 0.75 * pods.total()

    def _second_read(self) -> tuple[float, list[Finding]] | None:
        due = (self._cluster.taken or math.inf) + th.SECOND_READ
        if self._second is None and self._source.now() >= due:
            again = Cluster(self._source.state(due), self._source.namespace)
            if again.taken is not None:
                self._second = again.taken, again.findings(self._comparison.past.evidence + self.held.measures.evidence)
        return self._second

    def _test_state(self, lead: Lead, finding: Finding, bar: th.Bar, done: list[Check]) -> Outcome:
        """State has no past to cut, so it needs held-back telemetry that shows its effect, or a second read."""
        taken = self._cluster.taken or self._cut.time
        done = [checks.of_state(finding, taken), *done]
        if self._cut.ended is not None and (finding.since is None or finding.outage) and not self._felt_last(finding):
            return Outcome(Reason.NOT_PROVEN, "it is so now, though the symptom has ended", done, lead)
        for shift in self._effects(finding):
            if (proven := self._comparison.first(shift.key, shift.rises, self.held.looks, bar)) and proven.holds:
                done.append(checks.of_shift(proven, bar, self._source))
                return Outcome(Reason.VERIFIED, "", done, lead)

        if (second := self._second_read()) is None:
            return Outcome(
                Reason.AWAITING_DATA,
                "there is no second read and no held-back telemetry",
                done,
                lead,
                lacking=Reason.NO_FRESH_DATA,
            )
        taken, findings = second
        same = next((f for f in findings if (f.name, f.fault) == (finding.name, finding.fault)), None)
        done.append(checks.of_state(same or finding, taken, second=True, found=same is not None))
        if same is None:
            # A crash loop is briefly running between two crashes, so one read without it settles nothing.
            waited = taken - (self._cluster.taken or taken) >= th.ENOUGH_FRESH
            return Outcome(
                Reason.NOT_REPRODUCED if waited else Reason.AWAITING_DATA,
                "that has passed",
                done,
                lead,
                lacking=Reason.NOT_REPRODUCED,
            )
        if same.settling:
            return Outcome(Reason.AWAITING_DATA, "an ordinary rollout or start-up may look like that", done, lead)
        return Outcome(Reason.VERIFIED, "", done, replace(lead, finding=same))

    def _effects(self, finding: Finding) -> list[Shift]:
        """The held-back shifts that the finding would cause, the most direct first."""
        clues = gather(self.shifts)
        direct: Collection[Clue] = (*FAILING, Clue.QUIET, Clue.RESTARTS, *LAGGING)
        found = [s for clue in direct for name in sorted(finding.victims) for s in clues.get(name, {}).get(clue, ())]
        if not finding.outage or finding.settling:
            return [shift for shift in found if shift.rises]
        callers = [caller for name in sorted(finding.victims) for caller in self.scene.graph.callers(name)]
        return found + [
            s for clue in (Clue.ERRORS, Clue.FAILS) for c in callers for s in clues.get(c, {}).get(clue, ())
        ]

    def _felt_last(self, finding: Finding) -> bool:
        """Whether the finding's effect lasts to the end of the held-back data."""
        shifts = (
            self._comparison.compare(s.key, s.rises, self.held.tail, th.detection(1)) for s in self._effects(finding)
        )
        return self.scene.symptom in finding.victims or any(shift and shift.hits for shift in shifts)


def _key(prediction: Prediction) -> Key:
    return Key(prediction.signal, prediction.subject, prediction.detail)
