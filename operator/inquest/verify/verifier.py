"""The rules of proof, applied to one read of the held-back data."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property

from inquest import thresholds as th
from inquest.attribution import place_of, shares
from inquest.attribution.origins import Share
from inquest.attribution.waiting import SYMPTOMS
from inquest.evidence.source import Source
from inquest.evidence.tables import Evidence, Window
from inquest.faults import Fault
from inquest.kube import Cluster
from inquest.kube.findings import Finding
from inquest.mechanism import Explanation, Trigger, demand, explain, facts, trigger
from inquest.mechanism.facts import Site
from inquest.resource.diagnosis import Check
from inquest.resource.hypothesis import Hypothesis, Kind, Signal
from inquest.signals import Signals, wording
from inquest.signals.comparison import Comparison, Context
from inquest.signals.series import Key
from inquest.symptom import Harm, HarmKind, alert, harms, of_requests
from inquest.symptom.onset import Timing
from inquest.verify import checks, predictions, state, weaker
from inquest.verify.effects import owner_elsewhere, through
from inquest.verify.outcome import Outcome, Proof, Rule
from inquest.verify.ownership import hurts_by_itself, lower_bound, share_of, suffers, under_way_at_cut
from inquest.verify.rivals import rival
from inquest.verify.timing import late, undetected


class Verifier:
    def __init__(
        self, source: Source, timing: Timing, context: Context, baseline: Signals, focus: Collection[str] | None
    ) -> None:
        self._source, self._timing, self._context = source, timing, context
        self.read_at = source.now()
        asked = Window(timing.cut, max(min(self.read_at, timing.cut + timing.reach), timing.cut))
        evidence = source.read(asked, focus=focus).during(asked) if asked.seconds else Evidence()
        end = max((covered.window.end for covered in evidence.coverage), default=timing.cut)
        window = Window(timing.cut, end)
        self.view = Comparison(context, baseline, Signals(evidence, window, context.cluster, baseline), window, True)
        self.complete = not source.live or self.read_at >= timing.cut + timing.reach
        """No more held-back data will come."""
        self.state = Evidence()
        """The second read of Kubernetes' state, if there was one."""
        self._second: tuple[float, list[Finding]] | None = None

    @cached_property
    def looks(self) -> list[Comparison]:
        """All that was held back, and then its beginnings: a fault may end soon after the cut."""
        start, seconds = self.view.window.start, self.view.window.seconds
        ended = (
            [self._timing.ended - start] if self._timing.ended and start < self._timing.ended < start + seconds else []
        )
        lengths = dict.fromkeys([*ended, seconds, seconds / 2, seconds / 4])
        return [self.view.during(Window(start, start + length)) for length in lengths if length >= 2 * th.BLOCK]

    @cached_property
    def enough(self) -> bool:
        """Whether harm that is still there would have shown by now."""
        past, spec = self.view.past, self._context.spec
        about = alert.keys(spec, self._context.subject or "", list(past.metrics.series)) or alert.mentions_backlog(spec)
        timed = (past.traced and not about) or not past.metrics.series  # Spans tell sooner, but only of requests.
        block = th.BLOCK if timed else max(self.view.present.lookback("requests"), self._timing.step, th.BLOCK)
        return self.complete or self.view.window.seconds >= (th.MIN_BASELINE + 1) * block

    def test(self, hypothesis: Hypothesis, number: int, seen: float | None) -> Outcome:
        """`number` is its place in the order of tests, and `seen` the time at which the state first showed it."""
        if number > th.MAX_TESTS:
            return Outcome(rule=Rule.BUDGET, why=Rule.BUDGET)
        bar = th.proof(number)
        predicted = list(self._predicted(hypothesis, bar))
        finding = next(
            (f for f in self._context.findings if f.name == hypothesis.name and f.weight >= th.HARMFUL), None
        )
        claimed = any(prediction.signal is Signal.STATE for prediction in hypothesis.predictions)
        outcome = self._by_state(hypothesis, finding, bar, seen) if finding else None
        if outcome is None and claimed:
            outcome = Outcome(rule=Rule.PREDICTION, why="Kubernetes' state shows no such fault")
        if outcome is None or (not claimed and outcome.rule in (Rule.TIMELY, Rule.REACH)):
            outcome = self._by_telemetry(hypothesis, bar)
        # With no harm to explain, no other prediction would do better.
        if not all(check.passed for check in predicted) and outcome.rule is not Rule.LASTING:
            return Outcome(None, Rule.PREDICTION, Rule.PREDICTION, predicted, not self.enough or outcome.open)
        return replace(outcome, checks=[*predicted, *outcome.checks])

    def _predicted(self, hypothesis: Hypothesis, bar: float) -> Iterator[Check]:
        for prediction in (each for each in hypothesis.predictions if each.signal not in predictions.UNMEASURED):
            found = [
                (shift, look) for look in self.looks if (shift := predictions.measure(look, prediction, self._source))
            ]
            if not found:
                claim = wording.measure(predictions.key_of(prediction))
                yield Check(claim=claim, observed="no held-back data", passed=False, window=str(self.view.window))
                continue
            shift, look = max(found, key=lambda each: each[0].evidence)
            # The harm carries the proof's bar, and a prediction only has to come true.
            yield checks.of_shift(look, shift, self._source, th.DETECTION, prediction.promql)

    def _by_state(self, hypothesis: Hypothesis, finding: Finding, bar: float, seen: float | None) -> Outcome:
        """A finding confirms together with its effect in held-back telemetry, or with a second read."""
        seen = seen or self._context.cluster.taken or 0.0
        first = [checks.of_state(finding, seen)]
        if objection := state.objection(self.view, finding, self._timing.cut):
            return Outcome(None, *objection, first)
        proof = Proof(finding.name, finding.kind, finding.fault, finding)
        # A mechanism that is seen needs only its effect. One that a rollout could mimic needs the full proof.
        bar = bar if finding.settling or finding.fault in SYMPTOMS else th.DETECTION
        for look in self.looks or [self.view]:
            if owned := [(h, s) for h in harms(look) if h.shift.evidence >= bar and (s := through(look, h, finding))]:
                harm, share = owned[0]
                site = Site(look, share.name, {harm.kind: (harm, share)})
                done = [*first, *self._harm_checks(look, harm, share, bar, None)]
                if _used_up_by_another(site, finding):
                    return self._explained(hypothesis, site, done, False)
                recovered = self._recovered(harm) and not (finding.outage or finding.lasting)
                return Outcome(replace(proof, site=site, recovered=recovered), checks=done)

        due = seen + (th.SECOND_READ_LASTING if finding.lasting else th.SECOND_READ)
        taken, later = self._read_again(due)
        if taken < due:
            return Outcome(None, Rule.FRESH, "it has been seen only once", first, self._source.live, due)
        again = next(
            (f for f in later if (f.name, f.fault) == (finding.name, finding.fault) and f.weight >= th.HARMFUL), None
        )
        done = [*first, checks.of_state(finding, taken, second=True, found=again is not None)]
        if again is None:
            return Outcome(None, Rule.LASTING, "it was gone at a second read", done)
        if again.settling:
            return Outcome(None, Rule.STRICT, "an ordinary rollout could look the same", first, self._source.live)
        if self._context.subject not in finding.victims or finding.fault in SYMPTOMS:
            if self._timing.onset_seen and not (self.looks or self.complete):
                return Outcome(None, Rule.FRESH, Rule.FRESH, done, True)
            if self.looks and (other := owner_elsewhere(self.looks[0], finding)):
                return Outcome(None, Rule.SHARE, other, done)
        return Outcome(replace(proof, finding=again), checks=done)

    def _read_again(self, due: float) -> tuple[float, list[Finding]]:
        if (self._context.cluster.taken or 0) >= due:
            return self._context.cluster.taken or 0, list(self._context.findings)
        if self._second is None or self._second[0] < due:
            read = self._source.state(not_before=due)
            if len(read.objects) or read.gaps:
                self.state = read
            if not len(read.objects):
                return 0.0, []
            cluster = Cluster(read, self._source.namespace)
            telemetry = self._context.telemetry + self.view.present.evidence
            self._second = cluster.taken or 0.0, cluster.findings(telemetry, self._context.spec)
        return self._second

    def _by_telemetry(self, hypothesis: Hypothesis, bar: float) -> Outcome:
        name = hypothesis.place or hypothesis.name
        if not self.looks:
            return Outcome(rule=Rule.FRESH, why=Rule.FRESH, open=not self.complete)
        outcomes = []
        for look in self.looks:
            outcomes.append(self._in_look(look, hypothesis, name, bar))
            if outcomes[-1].proof:
                return outcomes[-1]
        return self._by_own_harm(self.looks[0], hypothesis, name, bar, outcomes[0])

    def _by_own_harm(self, look: Comparison, hypothesis: Hypothesis, name: str, bar: float, failed: Outcome) -> Outcome:
        """The weaker test, once the shares have `failed` to prove the place."""
        found = weaker.test(look, hypothesis, bar, self._timing.cut)
        if not isinstance(found, weaker.Support):
            return replace(failed, rule=found[0], why=found[1]) if found else failed
        if other := rival(look, name, found.share, self._timing.cut):
            return replace(failed, rule=Rule.AMBIGUOUS, why=other)
        shifts = ((found.harm.shift, th.DETECTION), (found.own, bar))
        done = [checks.of_shift(look, shift, self._source, least) for shift, least in shifts]
        return self._explained(hypothesis, Site(look, name, {found.harm.kind: (found.harm, found.share)}), done, True)

    def _in_look(self, look: Comparison, hypothesis: Hypothesis, name: str, bar: float) -> Outcome:
        found, early = harms(look), not self.enough
        if not found:
            return Outcome(None, Rule.LASTING, Rule.LASTING, list(self._calm(look, name, bar)), early)
        mine = [
            (harm, share) for harm in found if (share := share_of(look, harm, name)) and share.fraction > th.MAJORITY
        ]
        if not mine:
            share, top = share_of(look, found[0], name), next(iter(shares(look, found[0])), None)
            why = f"{wording.percent(share.fraction if share else 0)} of the harm starts there"
            why += f", and {wording.percent(top.fraction)} at {top.name}" if top and top.name != name else ""
            check = checks.of_share(look, found[0], name, share, None, self._source)
            return Outcome(None, Rule.SHARE, why, [check], early)
        mine = [(harm, share) for harm, share in mine if under_way_at_cut(look, harm)]
        if not mine:
            return Outcome(None, Rule.TIMELY, "its harm began only after the cut", [], early)
        if all(harm.slight for harm, _ in mine) and not suffers(look, mine[0][1]):
            return Outcome(None, Rule.STRICT, "its own requests are not clearly worse", [], early)
        weak = not any(share.certain > th.MAJORITY for _, share in mine) and hurts_by_itself(look, name)
        bounds = [(lower_bound(look, harm, name, weak), harm, share) for harm, share in mine]
        bars = {harm: bar * undetected(look, harm, self._timing.cut) for harm, _ in mine}
        proven = [each for each in bounds if each[0] > th.MAJORITY and each[1].shift.evidence >= bars[each[1]]]
        least, harm, share = (proven or bounds)[0]
        bar = bars[harm]
        done = self._harm_checks(look, harm, share, bar, least)
        if not proven:
            doubt = share.doubt if share.certain <= th.MAJORITY and not weak else ""
            rule = Rule.AMBIGUOUS if doubt else Rule.STRICT if harm.shift.evidence < bar else Rule.STEADY
            return Outcome(None, rule, doubt or rule, done, early or (not doubt and not self.complete))
        if late(look, name, [each for each, _ in mine], self._timing.cut):
            return Outcome(None, Rule.TIMELY, "its harm began after the cut, and other harm before it", done)
        if other := rival(look, name, share, self._timing.cut):
            return Outcome(None, Rule.AMBIGUOUS, other, done, early)
        if why := self._by_all_data(look, harm, share):
            return Outcome(None, Rule.AMBIGUOUS, why, done, early)

        owned = {each.kind: (each, part) for _, each, part in reversed(proven)}
        site = Site(look, name, {harm.kind: (harm, share)} | {k: v for k, v in owned.items() if k is not harm.kind})
        return self._explained(hypothesis, site, done, weak)

    def _by_all_data(self, look: Comparison, harm: Harm, share: Share) -> str:
        """A part of the held-back time may be too short for a dependency's metrics to speak."""
        whole = self.looks[0]
        place = place_of(whole, harm, share.main)
        if place.through == share.name:
            return f"later data shows that its harm comes from {place.name}"
        lasts = look is not whole and whole.changed(harm.key, rises=harm.shift.rises)
        return place.doubt if lasts and not share.place.doubt else ""

    def _explained(self, hypothesis: Hypothesis, site: Site, done: list[Check], weak: bool) -> Outcome:
        """The place is proven. This names its fault, and ties the culprit to it."""
        look, name, harm, share, early = site.view, site.name, site.harm, site.share, not self.enough
        explanation = explain(site)
        cause = trigger.find(site, explanation)
        if hypothesis.name not in (name, cause.culprit if cause else name):
            return Outcome(None, Rule.LINK, Rule.LINK, done, early)
        if hypothesis.caller and hypothesis.caller not in {origin.service for origin in share.origins}:
            return Outcome(None, Rule.SHARE, f"the calls from {hypothesis.caller} are not affected", done, early)
        if cause and cause.fault == Fault.TRAFFIC_SURGE and not _overloaded(site):
            return Outcome(None, Rule.STRICT, "the services handle the added load", done)
        culprit = cause.culprit if cause else name
        fault = (cause and cause.fault) or explanation.mechanism.fault
        kind = share.kind if culprit == name else Kind.SERVICE
        proof = Proof(culprit, kind, fault, None, site, explanation, cause, weak, self._recovered(harm))
        described = [s for s in (*explanation.shifts, *(cause.shifts if cause else ())) if s.key != harm.key]
        error = look.shift(explanation.error.key) if explanation.error and explanation.error.key else None
        done += [checks.of_shift(look, s, self._source, None) for s in [*described[:3], *filter(None, [error])]]
        return Outcome(proof, checks=done, open=self._name_may_change(site, explanation, cause))

    def _harm_checks(self, look: Comparison, harm: Harm, share: Share, bar: float, least: float | None) -> list[Check]:
        harmed = checks.of_shift(look, harm.shift, self._source, bar)
        return [harmed, checks.of_share(look, harm, share.name, share, least, self._source)]

    def _calm(self, look: Comparison, name: str, bar: float) -> Iterator[Check]:
        for service in dict.fromkeys([name, self._context.subject or name]):
            measured = [harm for harm in of_requests(look, service) if harm.kind is not HarmKind.REJECTIONS]
            yield from (checks.of_shift(look, harm.shift, self._source, bar) for harm in measured)

    def _recovered(self, harm: Harm) -> bool:
        window = self.view.window
        tail = self.view.during(Window(window.end - max(window.seconds / 3, 2 * th.BLOCK), window.end))
        shift = tail.shift(harm.key, rises=harm.shift.rises, slight=harm.slight)
        if self._timing.ended:  # That is of the series which dated the symptom, and this harm may outlast it.
            return self._timing.ended > tail.window.start or not (shift and shift.holds)
        if harm.measure and self.read_at > window.end + th.RECENT + self._timing.step:
            recent = Window(max(window.end, self.read_at - self._timing.reach), self.read_at)
            now = Signals(self._source.read(recent, ["metrics"]).during(recent), recent, self._context.cluster)
            later = Comparison(self._context, self.view.past, now, recent).requests(
                harm.measure, harm.key.subject, harm.key.route, harm.key.peer
            )
            if later:
                return later.size < 1
        return bool(shift and shift.count >= th.FEW and shift.change < th.MINOR * harm.shift.change and shift.size < 1)

    def _name_may_change(self, site: Site, explanation: Explanation, cause: Trigger | None) -> bool:
        """CPU and memory trail spans, and a replica can be told from its siblings only once they have served."""
        if not self.complete and not cause and demand.surge_in_doubt(site, explanation):
            return True
        if self.complete or not explanation.general or cause:
            return False
        used = site.view.metric(site.name, "cpu")
        if explanation.mechanism.fault == Fault.LATENCY and used and used.size >= 1 and not used.holds:
            return self.view.window.seconds < th.FACTOR * site.view.present.lookback("cpu")
        if self.read_at >= self._timing.onset + th.RECENT:
            return False
        cpu = site.view.past.get(Key(Signal.METRIC, site.name, "cpu"))
        fresh = site.view.series(Key(Signal.METRIC, site.name, "cpu"))
        shown = self._timing.onset + site.view.present.lookback("cpu") + th.REPORTING
        unread = len(cpu) > 0 and not (fresh.time >= shown).any()
        replicas = len(site.view.past.get(Key(Signal.FAILURES, site.name)).parties()) > 1
        undecided = replicas and (facts.odd_pod(site) is not None or not facts.bad_requests(site)[1].any())
        return (explanation.mechanism.fault == Fault.LATENCY and unread) or undecided


def _used_up_by_another(site: Site, finding: Finding) -> bool:
    """Telemetry shows the same fault, and also the Job or client that causes it."""
    explanation = explain(site)
    cause = trigger.find(site, explanation) if explanation.mechanism.fault == finding.fault else None
    return site.name == finding.name and cause is not None and cause.culprit != site.name


def _overloaded(site: Site) -> bool:
    return any(
        harm.kind is not HarmKind.WAITING or harm.shift.size >= th.UNKNOWN_FACTOR for harm, _ in site.owned.values()
    )
