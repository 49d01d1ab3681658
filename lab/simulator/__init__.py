"""A seeded simulator of the lab's shop, which turns a scenario into a recording.

The scenario's steps change a model of the cluster (`world`, `acts`). Requests then flow through it (`traffic`), and
every table is derived from those requests and that model, so the tables agree with each other.
"""

from lab.simulator.catalogue import FAULTS, HARMLESS, SCENARIOS, pairs, weakest
from lab.simulator.run import Truth, Variant, simulate
from lab.simulator.size import LARGE, TENFOLD, USUAL, Size
from lab.simulator.suite import LATENESS, Case, cases

__all__ = [
    "FAULTS",
    "HARMLESS",
    "LARGE",
    "LATENESS",
    "SCENARIOS",
    "TENFOLD",
    "USUAL",
    "Case",
    "Size",
    "Truth",
    "Variant",
    "cases",
    "pairs",
    "simulate",
    "weakest",
]
