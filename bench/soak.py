"""Memory over many runs of one replica, and when idle: `python -m bench.soak`.

The finished Investigations stay in the cluster, as they would. Memory is the resident set, as the operator's own
metrics report it, read after each tenth of the runs.
"""

import argparse
import statistics
import time
from collections import Counter

from bench.estate import estate, metric, report, worked
from lab.servers import Operator, wait_for

SHOPS = 5
IDLE_MIB = 200
FLAT = 0.05
"""How much the last three readings may exceed the three after the warm-up."""
REST = 8
"""Seconds without work before memory counts as idle."""


def resident(operator: Operator) -> float:
    time.sleep(REST)
    return metric(operator, "process_resident_memory_bytes") / 2**20


def wait_for_runs(operator: Operator, count: int) -> None:
    wait_for(lambda: metric(operator, "inquest_investigations_total") >= count, "the runs", timeout=3600, every=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    tenth = parser.parse_args().runs // 10

    with estate(SHOPS) as site, site.operator() as operator:
        fresh, readings, seconds = resident(operator), [], 0.0
        for done in range(tenth, 11 * tenth, tenth):
            began = time.monotonic()
            for number in range(done - tenth, done):
                site.investigate(f"shop-{number % SHOPS}", f"run-{number}")
            wait_for_runs(operator, done)
            seconds += time.monotonic() - began
            readings.append(resident(operator))
            print(f"{done} runs: {readings[-1]:.0f} MiB", flush=True)
        cpu, outcomes = metric(operator, "process_cpu_seconds_total"), Counter(map(site.judge, site.investigations()))

    growth = statistics.median(readings[-3:]) / statistics.median(readings[1:4]) - 1
    figures = {
        **outcomes,
        "idle, before any run": f"{fresh:.0f} MiB",
        "idle, after each tenth of the runs": " ".join(f"{reading:.0f}" for reading in readings) + " MiB",
        "growth after the warm-up": f"{growth:+.1%}",
        "runs a minute": f"{10 * tenth / seconds * 60:.0f}, at {cpu / 10 / tenth:.2f} s of the operator's CPU each",
    }
    report(figures, max(fresh, readings[-1]) < IDLE_MIB and growth < FLAT and worked(outcomes))


if __name__ == "__main__":
    main()
