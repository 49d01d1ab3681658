"""When the symptom began, and where the cut goes. Both come from the symptom alone: no suspect is known yet."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from statistics import median_high

import numpy as np

from inquest import thresholds as th
from inquest.evidence.source import Source
from inquest.evidence.tables import Table, Window
from inquest.kube import Cluster
from inquest.resource.hypothesis import Signal
from inquest.resource.spec import Spec
from inquest.signals import Signals, statistics
from inquest.signals.comparison import MEASURES, best
from inquest.signals.graph import CallGraph
from inquest.signals.meaning import least, meaning_of
from inquest.signals.series import Key, Series
from inquest.symptom import alert
from inquest.symptom.episodes import Episode, find


@dataclass(frozen=True)
class Timing:
    onset: float
    onset_seen: bool
    """False if no series shows an onset, and it is only presumed."""
    cut: float
    ended: float | None
    step: float
    """Seconds between the samples of metrics."""
    blip: Window | None = None
    """A disturbance just before the notice that was too short to see, cut and see again."""

    @property
    def reach(self) -> float:
        """Seconds that are read on each side of the cut, at most."""
        return max(th.DETAIL, th.MIN_BASELINE * self.step)

    @property
    def incident(self) -> Window:
        return Window(max(self.onset, self.cut - self.reach), self.cut)


def place_cut(onset: float, shown: float, until: float, reach: float) -> float:
    """Inside the episode, holding back the larger part of it up to `reach`.

    The fault may have begun just before the first sample that shows it, so the cut leaves some time after that too.
    """
    sure = shown + min(th.SEEN, th.BEFORE_CUT * max(until - shown, 0))
    return max(onset + max(th.SEEN, th.BEFORE_CUT * (until - onset)), sure, until - reach)


def lookback(step: float) -> float:
    return max(th.LOOKBACK, th.BASELINE_STEPS * step)


def locate(source: Source, spec: Spec, subject: str | None, cluster: Cluster) -> Timing:
    """Searches back in widening steps until the symptom was calm: recent metrics, a day's history, then spans."""
    now = source.now()
    noticed = min(spec.started_at.timestamp(), now) if spec.started_at else now
    # A recording with no time of notice is all about its incident.
    since = noticed - (th.RECENT if spec.started_at or source.live else th.LOOKBACK)
    search = _Search(spec, subject, cluster, since, noticed)

    def read(start: float, end: float, *tables: Table) -> Signals:
        window = Window(start, min(end, now))
        focus = [subject] if subject else None
        return Signals(source.read(window, tables, focus).during(window), window, cluster)

    with ThreadPoolExecutor(1) as pool:
        day = Window(noticed - th.DAY, min(noticed + th.DETAIL, now))
        history = pool.submit(source.history, day)
        recent = read(noticed - th.LOOKBACK, noticed + th.LOOKBACK, "metrics")
    step = recent.metrics.step
    if lookback(step) > th.LOOKBACK:
        recent = read(noticed - lookback(step), noticed + th.LOOKBACK, "metrics")
    found = search.episodes(recent)
    # What began before the recent window looks usual in it, and its noise may pass for a lesser episode.
    long = [Signals(replace(history.result(), calls=recent.evidence.calls), day, cluster)]
    if not len(long[0].metrics.ticks) and len(recent.metrics.ticks) and not source.live:
        long.append(read(*day, "metrics"))  # A recording's history may be of memory alone.
    older = sorted((episode for each in long for episode in search.episodes(each)), key=lambda e: -e.score)
    for coarse in [episode for episode in older if episode.onset < recent.window.start + th.DETAIL][:1]:
        if not found or found[0].score < coarse.score:
            around = read(coarse.onset - lookback(step), coarse.shown + th.DETAIL, "metrics")
            fine = replace(search, since=coarse.shown, noticed=coarse.shown).episodes(around)
            # Latency drifts with the day's load, and that has no onset. A leak and its crashes do count.
            drift = [coarse] if meaning_of(coarse.key).role in ("resource", "saturation", "errors") else []
            found = [replace(episode, ended=coarse.ended, bulk=coarse.bulk) for episode in fine[:1]] or drift or found
    asked = {"errors" if measure == "failures" else measure for measure in alert.measures(spec)}

    def noticed_one(episode: Episode) -> bool:
        return meaning_of(episode.key).role in asked and not episode.ended

    # Harm of another kind is not what was noticed, if spans or logs show that.
    other = bool(found and asked and meaning_of(found[0].key).role not in asked)
    other = other and bool(found[0].ended or not any(map(noticed_one, found)))
    if not found or other or step > th.REPORTING:
        detailed = search.episodes(read(noticed - 2 * th.DETAIL, noticed + th.DETAIL, "spans", "logs"))
        closer = [e for e in detailed if not found or abs(e.onset - found[0].onset) <= 2 * step]
        own = [episode for episode in detailed if episode.key.subject == subject and not episode.ended]
        # One that began before a harm which goes on is the background, and no later incident.
        wanted = [e for e in own if other and noticed_one(e) and (found[0].ended or e.onset > found[0].onset)]
        found = wanted or closer or (own if found[:1] and found[0].key.subject != subject else []) or found

    reach = max(th.DETAIL, th.MIN_BASELINE * step)
    until = min(now, noticed + reach)
    blips = [Window(e.onset, e.ended) for e in found if e.ended and e.ended - e.shown < th.SEEN and step < th.RECENT]
    found = [episode for episode in found if (episode.onset, episode.ended) not in blips]
    if not found:
        # With no harm to date, the baseline should still precede a plain change in the subject's own metrics.
        odd = [episode.onset for each in (recent, *long) for episode in search.unknown(each)]
        onset = min([noticed - max(th.PRESUMED, step), *odd[:1]])
        return Timing(
            onset, False, min(place_cut(onset, onset + step, until, reach), now), None, step, next(iter(blips), None)
        )
    # An older trouble of another kind may run into the one that was noticed. The cut must lie inside that one.
    rivals = (e for e in found if e.score >= th.FITS * found[0].score and e.key.subject == found[0].key.subject)
    main = next(filter(noticed_one, rivals), found[0])
    # Several series date each kind of harm, and one of them may be noisy before it. The baseline precedes every kind.
    strong = [e for e in found if e.score >= th.MAJORITY * main.score and abs(e.onset - main.onset) <= th.TAKES_EFFECT]
    strong = [e for e in strong if not e.key.route or main.key.route]  # A rare route is slow now and then.
    kinds = {meaning_of(episode.key).role for episode in strong}
    onset = min(median_high(e.onset for e in strong if meaning_of(e.key).role == kind) for kind in kinds)
    cut = place_cut(onset, main.shown, min(main.bulk, until) if main.ended else until, reach)
    return Timing(onset, True, max(cut, min(main.under_way, until - th.SEEN)), main.ended, step)


@dataclass(frozen=True)
class _Search:
    spec: Spec
    subject: str | None
    cluster: Cluster
    since: float
    noticed: float

    def episodes(self, signals: Signals) -> list[Episode]:
        """The subject's, and at a discount those of what it depends on. The strongest first."""
        keys = [key for key in signals.measured if self._is_harm(key, signals)]
        own = [key for key in keys if key.subject == self.subject and not key.peer]
        resources = alert.keys(self.spec, self.subject or "", list(signals.metrics.series))
        own += resources
        own += [key for key in keys if meaning_of(key).role == "backlog" and alert.mentions_backlog(self.spec)]
        graph = CallGraph(signals.edges | self.cluster.edges())
        below = {self.subject, *graph.below(self.subject)} if self.subject and graph.callees(self.subject) else None
        others = [k for k in keys if not k.route and (below is None or k.subject in below or k.peer == self.subject)]
        if resources and not alert.measures(self.spec):
            others = []  # The question is about the subject's own CPU, memory or disk.
        found, whole = self._among(own, signals), [key for key in own if not key.route]
        served = [
            key for key in whole if meaning_of(key).role in ("errors", "latency") and "rejected" not in key.detail
        ]
        slight = [e for e in self._among(served, signals, th.FITS) if e.shown >= self.noticed - th.RECENT]
        found += [replace(episode, score=episode.score * th.QUIET) for episode in slight]
        for episode in self._among([key for key in others if key not in own], signals):
            over = episode.ended and episode.ended < self.noticed and self.subject
            felt = not over and (not whole or self._felt(episode, whole, signals))
            if felt or episode.key.peer == self.subject:
                found.append(replace(episode, score=episode.score * (th.FITS if whole else 1.0)))
        return sorted(found, key=lambda episode: (-episode.score, episode.onset))

    def unknown(self, signals: Signals) -> list[Episode]:
        """Those of the subject's metrics of unknown meaning that are plain, and still under way."""
        keys = [k for k in signals.metrics.series if k.subject == self.subject and meaning_of(k).role == "unknown"]
        return [e for e in self._among(keys, signals) if e.evidence >= th.proof(1) and not e.ended]

    def _felt(self, episode: Episode, own: list[Key], signals: Signals) -> bool:
        """Whether a dependency's episode left a trace in the subject, or else is failures that began just now."""
        role, recent = meaning_of(episode.key).role, episode.shown >= self.noticed - th.RECENT
        for key in (key for key in own if meaning_of(key).role == role):
            series = _in_blocks(key, signals)
            before, during = series.within(Window(0, episode.onset)), series.within(Window(episode.onset, math.inf))
            if len(before) and len(during):
                usual = statistics.usual_mean(before)
                slight = th.QUIET * least(key, usual)
                evidence = statistics.evidence(before - usual, during - usual, slight, independent=len(before))
                if statistics.usual_mean(during) - usual >= slight and (recent or evidence >= th.proof(1)):
                    return True
        return role != "latency" and recent

    def _is_harm(self, key: Key, signals: Signals) -> bool:
        if key.signal is not Signal.METRIC:
            logged = key.signal is Signal.COMPLAINT and key.peer and key.subject not in signals.traced
            return key.signal in (Signal.FAILURES, Signal.DURATION, Signal.REJECTIONS) or bool(logged)
        chosen = any(
            key.detail in best(metrics, key, signals) for _, metrics in MEASURES.values() if key.detail in metrics
        )
        return chosen or meaning_of(key).role == "backlog"

    def _among(self, keys: list[Key], signals: Signals, scale: float = 1.0) -> list[Episode]:
        found = []
        for key in keys:
            series, blur = (
                _in_blocks(key, signals),
                signals.lookback(key.detail) if key.signal is Signal.METRIC else 0.0,
            )
            series = self._since_restart(key, series)
            episode = find(key, series, blur, Window(self.since, self.noticed), scale)
            # Any long series has a stretch that looks odd, so one that began long before the notice must be plain.
            if episode and (episode.shown >= self.noticed - th.RECENT or episode.evidence >= th.proof(1)):
                rejected = key.signal is Signal.REJECTIONS or key.detail == "rejected_ratio"
                doubtful = bool(key.route) + rejected + bool(episode.ended and episode.ended < self.noticed)
                found.append(replace(episode, score=episode.score * th.MAJORITY**doubtful))
        return found

    def _since_restart(self, key: Key, series: Series) -> Series:
        """A pod's log goes with it. An outage is nobody's usual state, so the time before a restart counts as calm."""
        if key.signal is not Signal.FAILURES or not len(series) or series.value.mean() <= th.ALWAYS:
            return series
        first = series.time[0]
        changes = (c for c in self.cluster.changes() if key.subject in c.services)
        if not any(first - th.TAKES_EFFECT <= change.time <= first for change in changes):
            return series
        calm = np.arange(first - th.DETAIL, first, th.BLOCK)
        return Series(np.append(calm, series.time), np.append(0 * calm, series.value))


def _in_blocks(key: Key, signals: Signals) -> Series:
    series, counted = signals.get(key), meaning_of(key).role == "log"
    if key.signal is Signal.METRIC or not len(series):
        return series
    extent = signals.extent("logs") if counted else Window(series.time[0] - 1e-3, series.time[-1] + th.BLOCK / 2)
    return Series(*statistics.blocks(series.time, series.value, *extent, th.BLOCK, rate=counted)[:2])
