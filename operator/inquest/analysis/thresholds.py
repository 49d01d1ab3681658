"""Every number that decides whether a change counts, each with its reason."""

import math
import re
from dataclasses import dataclass
from functools import cache

MIB = 2**20


@dataclass(frozen=True)
class Bar:
    """How clear a change must be. Detection sets it low, to miss nothing; proof sets it high."""

    chance: float
    """The largest probability that events would cluster so by luck."""
    sigmas: float
    """The width of a metric's forecast band, in robust deviations."""
    events: int
    """The fewest failed, slow or logged events."""
    share: float
    """The smallest share of requests that must fail. Twice as many must be slow, as slowness is noisier."""
    margin: float
    """A power on each metric's smallest ratio that matters."""
    spread: float
    """The fewest seconds that the events must span, so that one hiccup is not many witnesses."""


def detection(cycle: int = 0) -> Bar:
    """Later cycles listen to fainter signs. That is safe, as each must still pass the proof."""
    if cycle == 0:
        return Bar(chance=0.02, sigmas=3.0, events=2, share=0.02, margin=1.0, spread=0.0)
    return Bar(chance=0.2, sigmas=2.5, events=1, share=0.02, margin=1.0, spread=0.0)


FALSE_CONFIRMATION = 0.02
"""The chance that luck passes any event test of one Investigation, however many are run."""
MAX_TESTS = 40
"""Beyond this many hypotheses nothing passes: whoever needs more is guessing."""


def proof(test: int) -> Bar:
    """The bar for the `test`-th hypothesis, from 1. The chances sum to FALSE_CONFIRMATION, as Σ 1/k² is π²/6."""
    chance = FALSE_CONFIRMATION * 6 / (math.pi * test) ** 2
    return Bar(chance, sigmas=3.5 + math.log(test), events=3, share=0.05, margin=1.25, spread=5.0)


@dataclass(frozen=True)
class Gauge:
    """What a metric means, and how much of a change matters however quiet its past was."""

    family: str
    ratio: float
    """The smallest factor."""
    least: float
    """The smallest difference, in the metric's unit. It keeps idle series from shouting."""
    weight: float
    """How directly a rise points at the service itself."""


_GAUGES = {
    "requests": Gauge("traffic", 1.6, 0.05, 0.5),
    "error_ratio": Gauge("errors", 2.0, 0.005, 1.1),
    "latency_p99.*": Gauge("latency", 2.0, 0.01, 0.6),  # A handful of requests sets it.
    r"latency_(mean|p\d+)": Gauge("latency", 1.5, 0.004, 1.0),
    r"client_latency_\w+": Gauge("waiting", 1.8, 0.01, 0.5),
    "cpu": Gauge("cpu", 2.0, 0.05, 1.8),
    "cpu_of_limit": Gauge("cpu", 1.5, 0.25, 1.8),
    "cpu_throttled": Gauge("throttling", 2.0, 0.2, 1.5),
    "memory": Gauge("memory", 1.3, 16 * MIB, 2.0),
    "memory_of_limit": Gauge("memory", 1.3, 0.15, 2.0),
    "restarts": Gauge("restarts", 1.01, 0.5, 1.0),
    "network_[rt]x": Gauge("network", 3.0, 1.0, 0.2),
    r"\w*retrans\w*": Gauge("retransmits", 2.0, 0.05, 1.0),
}
_UNKNOWN = Gauge("other", 3.0, 0.0, 0.4)
"""With no unit to go by, only a large factor counts."""


@cache
def gauge(metric: str) -> Gauge:
    return next((known for pattern, known in _GAUGES.items() if re.fullmatch(pattern, metric)), _UNKNOWN)


def tail(metric: str) -> float:
    """The share of requests at or above a latency metric's value: a tenth for p90, and about half for a mean."""
    percentile = metric.rpartition("_p")[2]
    return 1 - float(f"0.{percentile}") if percentile.isdecimal() else 0.5


MIN_BASELINE = 3
"""Fewer samples than this give no idea of what is usual."""
BACKGROUND_ERRORS = 0.005
"""The share of requests that is assumed to fail anyway, even where the baseline happened to show none."""
FEW_REQUESTS = 3
"""A metric's shift counts half when only this many requests stand behind it."""
SLOW_SPAN = Gauge("latency", 2.0, 0.01, 1.0)
"""A span is slow at twice its usual time and 10 ms more: less than that is scheduling jitter."""
EVENT_FACTOR = 3.0
"""Failures, slow spans and log lines must become this many times as common."""
LONG_WINDOW = 60.0
"""Seconds from which a window is likely to hold a hiccup and a stray event by luck."""
STOP_FACTOR = 0.5
"""A step or a line has fallen away when it is half as common; it has stopped at the square of that."""

NOTICEABLE = 0.05
"""Seconds. Nobody is paged for a smaller delay, unless it is a fair part of a symptom that is as small."""
EXPLAINS = 0.03
"""A callee explains its caller with this part of the caller's rise, as one request may call it thirty times."""
QUIET = 0.2
"""A service has gone quiet below this part of its usual requests."""
SATURATED = 0.7
"""The part of a limit from which CPU or memory is in short supply."""
LEAD_MARGIN = 1.1
"""Among culprits that nothing tells apart, the first must be this much stronger than the second."""
ALIKE_MARGIN = 1.6
"""The same, for two callees that are known only by their error and latency metrics."""
CHANGE_BEFORE, CHANGE_AFTER = 180.0, 45.0
"""Seconds around the onset in which a change may have set it off: pods take time to start, and onsets are rough."""

LOOKBACK = 1200.0
"""Seconds of metrics before the symptom that the first cycle reads. Each later cycle triples it."""
RAW_BASELINE = 300.0
"""Seconds of spans and logs before the onset: enough to know what is usual, and cheap to fetch."""
BASELINE_SAMPLES = 30
"""A coarse metric is read this many steps back."""
DAY = 86400.0
PRESUMED_DELAYS = (45.0, 45.0, 20.0, 240.0)
"""Seconds from the onset to `startedAt` that each cycle assumes, when no series shows the onset."""
REPORTING_DELAY = 6.0
"""Seconds by which a metric trails the request that it counts. The baseline ends this long before the onset."""
LATE_ONSET = 30.0
"""Seconds by which a faint or intermittent fault may precede the onset that its symptom shows."""
MAX_CYCLES = 3

MIN_SEEN = 10.0
"""Seconds of the symptom that the investigator gets before the cut, at least."""
MIN_FRESH = 10.0
"""Seconds of held-back data, at least, before anything is confirmed."""
ENOUGH_FRESH = 45.0
"""Seconds of held-back data after which a prediction that has not come true has failed."""
RESOURCE_DELAY = 45.0
"""Seconds until CPU and memory show a change: the kubelet measures, Prometheus scrapes, and a rate needs two points."""
NAMING_WAIT = 60.0
"""Seconds after the cut for which a proven place waits for the slower data that names its fault."""
MAX_FRESH = 300.0
"""Seconds of held-back data that are read, at most; for coarse metrics, three steps."""
MIN_EPISODE = 40.0
"""Seconds. A symptom that came and went faster is a blip: too short to see, cut and see again."""
BURST_GAP = 90.0
"""Seconds of calm that still belong to one episode."""
SECOND_READ = 15.0
"""Seconds between two reads of Kubernetes' state, so that a passing condition is not taken for a lasting one."""
