"""Every number that decides a verdict, each with its unit and its reason.

No latency is judged in seconds: a duration counts only against its own baseline. The seconds here say how long to look.
"""

import math

# What counts as a change

MORE_FAILURES = 0.02
"""Share of requests. Fewer added failures are within most error budgets, and within most backgrounds."""
FACTOR = 2.0
"""Latency, traffic, failures and CPU use must change by this factor. A healthy service wanders by less."""
UNKNOWN_FACTOR = 3.0
"""The same for log lines and for metrics of unknown meaning, which are burstier."""
MORE_OF_LIMIT = 0.2
"""Share of a limit. A resource that takes less of it than this more is not what ran short."""
MORE_MEMORY = 0.3
"""Share of the usual memory. Garbage collectors and caches move it by less."""
NEW_LINES = 1.0
"""Log lines a minute. A rarer message is no steady part of an incident."""
BACKLOG = 10.0
"""Messages, or seconds of lag. A working consumer or replica is often a few behind."""
SATURATED = 0.7
"""Share of a limit from which a resource is short: an average this high has peaks at the limit."""
QUIET = 0.2
"""Share of its usual requests below which a service has gone quiet."""
ALWAYS = 0.9
"""Share of requests that must have taken a step for its absence to be unfinished work."""
FEW = 5
"""Events. A route or a client with fewer says nothing by itself."""

# What explains the symptom

MAJORITY = 0.5
"""Share of a harm that its place must own. At most one place can."""
MINOR = 0.1
"""Share of a whole from which a part matters: a route's harm to its service, or a second cause to the first."""
FITS = 1 / 3
"""Share of a harm that an estimate must reach to be of a size that could explain it."""
HARMFUL = 0.5
"""Weight of a finding in Kubernetes' state from which it is missing capacity, and no mere oddity."""

# How sure to be

BLOCK = 10.0
"""Seconds. Events closer together share their causes, so a block of this length is one observation."""
HICCUP = 0.02
"""Chance that any block is bad by a passing stall, however calm the baseline was."""
DETECTION = 5.0
"""Likelihood ratio from which a change is worth a hypothesis. One clearly bad block reaches it."""
FALSE_CONFIRMATION = 0.02
"""Chance that luck passes any test of one Investigation, however many are run and however often each is polled."""
MAX_TESTS = 40
"""Hypotheses. Whoever needs more is guessing."""
MIN_BASELINE = 3
"""Samples or blocks. Fewer give no idea of what is usual."""

# How long to look

LOOKBACK = 1200.0
"""Seconds of metrics that are read before the symptom, and that serve as its baseline."""
BASELINE_STEPS = 30
"""Samples of a coarse metric that are read before the symptom, if they reach further."""
DAY = 86400.0
"""Seconds that the search for a calm time goes back, at most."""
DETAIL = 300.0
"""Seconds of spans and logs in the baseline, before the cut and after it: enough to compare, and cheap to fetch."""
REPORTING = 30.0
"""Seconds by which telemetry may trail what it reports. The baseline ends this long before the onset."""
PRESUMED = 45.0
"""Seconds from the onset to `startedAt` that are assumed when no series shows an onset."""
SEEN = 20.0
"""Seconds of an episode that lie before the cut, at least. A shorter blip leaves nothing to confirm."""
BEFORE_CUT = 0.4
"""Share of an episode that lies before the cut. Proof needs more data than detection does."""
RECENT = 120.0
"""Seconds before `startedAt` in which an episode may have ended and still be the one that was noticed."""
TAKES_EFFECT = 180.0
"""Seconds before the onset in which a change may have set it off: pods take time to start, and pools to fill."""
SECOND_READ = 15.0
"""Seconds between two reads of Kubernetes' state, so that a passing condition is not taken for a lasting one."""
SECOND_READ_LASTING = 2.0
"""The same, where the objects' own timestamps show that the condition has lasted for minutes."""


def proof(test: int) -> float:
    """The likelihood ratio that the `test`-th hypothesis must reach, from 1.

    By Ville's inequality luck reaches a ratio r with a chance of at most 1/r, at whatever time one looks. These chances
    add up to FALSE_CONFIRMATION, as the sum of 1/(k(k+1)) is 1.
    """
    return test * (test + 1) / FALSE_CONFIRMATION if test <= MAX_TESTS else math.inf
