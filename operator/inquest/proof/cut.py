"""Place the cut: inside the symptom's episode, so that both sides of it show the fault.

Only the symptom's series, the time of notice and the sampling step decide it. Where the named service shows nothing,
or none is named, the symptom is trouble anywhere in the namespace; no suspect is known yet.
"""

from dataclasses import dataclass

import numpy as np

from inquest.analysis import thresholds as th
from inquest.analysis.episodes import COARSE, Episode, around, episodes, is_harm, symptoms
from inquest.analysis.forecast import band, median
from inquest.analysis.measures import Measures
from inquest.evidence.source import Source
from inquest.evidence.tables import Evidence, Window
from inquest.kube import Cluster

AFTERMATH = 900.0
"""Seconds after the time of notice that are searched for the episode's end."""
JUST_NOW = 30.0
"""A time of notice this close to the end of the data says only "lately", as when it defaults to creation."""
LATELY = 600.0
"""Seconds that "lately" reaches back."""
RECENT = 120.0
"""Seconds of the present that tell whether an old incident has recovered."""
HELD_BACK = 150.0
"""Seconds that are held back of a long episode. The rest shows the investigator a second fault that began later."""
_ROOM = 30.0
"""Seconds of spans that should remain after a cut that waits for a coarse metric's next sample."""


@dataclass(frozen=True)
class Cut:
    time: float
    onset: float | None
    """None if no series shows it."""
    ended: float | None
    """A time by which the symptom had ceased, if it has. For the verifier only."""
    step: float
    lookback: float
    before: Evidence
    """The metrics that were read on the way, up to the cut."""


def place(
    source: Source, cluster: Cluster, service: str | None, noticed: float | None, stored: float | None = None
) -> Cut:
    """A `stored` cut is kept: an Investigation has one, however often it is resumed or replayed."""
    now = source.now()
    stated, noticed = noticed is not None, min(noticed or now, now)
    window = Window(noticed - th.LOOKBACK, min(now, noticed + AFTERMATH))
    metrics = source.read(window, ["metrics"])
    measures = Measures(metrics, cluster)
    if (step := measures.metrics.step) * th.BASELINE_SAMPLES > 2 * th.LOOKBACK:
        window = Window(noticed - step * (th.BASELINE_SAMPLES + 4), window.end)
        measures = Measures(metrics := source.read(window, ["metrics"]), cluster)
    if not any(map(is_harm, measures.metrics.series)):
        # The last lines of some logs, saved beside one snapshot with no time of notice, are no time series.
        raw = source.read(window, ["spans", "logs"] if source.live or stated else ["spans"], service and [service])
        measures = Measures(metrics + raw, cluster)

    horizon = max((c.window.end for c in measures.evidence.coverage if c.table != "objects"), default=window.end)
    lately = horizon - noticed < JUST_NOW
    episode = None
    # Among many coarse series one is always out of its band, so a stated time of notice is the better guide there.
    for subject in dict.fromkeys([service, service if stated and step >= COARSE else None]):
        # Another service's CPU or memory is a suspect's value and no symptom.
        series = [(key, one) for key, one in symptoms(measures, subject) if subject == service or is_harm(key)]
        found = episodes(series, noticed, measures)
        if lately:
            # One service's present trouble is what is asked about. Among all, something slight is always going on.
            slack = LATELY if subject or not service else max(th.MIN_SEEN, step)
            near = around(found, min(noticed, horizon), slack, prefer_current=100 if subject else 4)
        else:
            near = around(found, noticed, 0.0 if step >= COARSE else th.BURST_GAP if subject else th.MIN_SEEN)
        # What the service had earlier gives way to trouble that is under way now and has yet to reach it.
        if episode is None or (
            lately and near and near.ongoing and not episode.ongoing and near.weight > episode.weight / 2
        ):
            episode = near

    if stored is not None:
        time = stored
    elif step >= COARSE:
        time = _between_samples(measures, source, noticed, step)
        if episode and episode.window.seconds > 2.5 * step:
            time = min(time, episode.window.end - step / 2)
    else:
        time = _inside(episode, noticed, horizon, lately=lately)
        if episode and is_harm(episode.key):
            time = _after_the_rise(episode, time, noticed)
        elif episode and episode.ongoing and lately:
            time = _before_a_restart(episode, time, measures.lookback(episode.key.detail))
    time = float(np.ceil(min(time, now)))
    over = episode is not None and not episode.ongoing and step < COARSE
    ended = episode.window.end if episode and over and episode.window.end > time else None
    if episode and episode.ongoing and now - window.end > RECENT and _calm_now(source, cluster, measures, episode):
        ended = now - RECENT
    onset = episode.window.start if episode and episode.window.start < time else None
    return Cut(time, onset, ended, step, measures.lookback("requests"), metrics.during(Window(window.start, time)))


def _calm_now(source: Source, cluster: Cluster, then: Measures, episode: Episode) -> bool:
    """Whether an old episode, which outlasted what was read of it, is over by now."""
    now = source.now()
    recent = Measures(source.read(Window(now - RECENT, now), ["metrics"]), cluster).get(episode.key).value
    calm = then.get(episode.key).within(Window(0, episode.window.start))
    return bool(len(recent) and len(calm)) and median(recent) <= band(episode.key.detail, calm, th.detection()).high


def _inside(episode: Episode | None, noticed: float, horizon: float, *, lately: bool) -> float:
    unguided = noticed + min(max(horizon - noticed, 0) / 3, 30.0)
    if episode is None:
        # What is too faint to show in a series is known to have been under way only when it was noticed.
        return min(unguided, noticed + th.MIN_SEEN)
    (start, end), step = episode.window, episode.step
    if not (episode.ongoing or (episode.faint and not lately and end >= noticed)):
        # What was over when it was noticed must have lasted well beyond a blip to be what was noticed.
        least = th.MIN_EPISODE * (1 if lately or end >= noticed else 3)
        # Samples give its length only to within a step. One that ended a while ago gets no benefit of that doubt.
        lasted = end - start + (-step if lately and noticed - end > RECENT else step / 2)
        if lasted < least:
            return max(end, horizon - 2 * th.MIN_FRESH if lately else unguided)
    if episode.waning is not None:
        return max(episode.waning, start + th.MIN_SEEN)
    if lately and episode.ongoing:
        # The trouble may have begun just before the first sample that shows it, and has gone on since the last.
        start, end = start + max(step - th.MIN_SEEN / 2, 0), max(end, min(horizon, end + step))
    end = min(end, max(noticed, start) + 2 * HELD_BACK)
    return max((start + end) / 2, end - HELD_BACK, start + th.MIN_SEEN)


def _after_the_rise(episode: Episode, time: float, noticed: float) -> float:
    """Lesser trouble that ran into the episode is not what was noticed, and must not be all that the cut lets in."""
    later = min(episode.risen + th.MIN_SEEN / 2, noticed + th.MIN_SEEN)
    return max(time, later) if episode.ongoing or later <= episode.window.end - 2 * th.MIN_FRESH else time


def _before_a_restart(episode: Episode, time: float, lookback: float) -> float:
    """Only metrics show CPU or memory, and a restart may wipe the sign before a new sample lies wholly past the cut."""
    (start, end), step = episode.window, episode.step
    earlier = end - lookback - step / 2
    return min(time, earlier) if earlier >= start + max(step, th.MIN_SEEN) else time


def _between_samples(measures: Measures, source: Source, noticed: float, step: float) -> float:
    """Just after the first sample that the symptom is sure to show in, if that leaves something to hold back."""
    ticks = np.unique(np.concatenate([series.time for series in measures.metrics.series.values()]))
    due = ticks[ticks >= noticed - step / 10]
    if not len(due):
        return noticed if source.live else float(ticks[ticks < ticks[-1] - step / 2].max(initial=noticed - step))
    # One round of scraping takes a moment.
    time = float(due[due < due[0] + step / 4].max())
    if not source.live:
        ends = [c.window.end for c in source.read(Window(noticed, source.now()), ["spans"]).coverage]
        room = max(max(ends, default=noticed) - noticed, 0)
        if (ends and time > max(ends) - _ROOM) or time >= ticks[-1]:
            return noticed + room / 4
        # Spans are fine-grained, and want a fair part of the episode on each side.
        time = max(time, min(noticed + min(0.4 * room, step), float(ticks[-1]) - step / 2))
    return time
