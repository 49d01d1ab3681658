"""One site for the package, on which every incident that the selected tests need is played at once."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.demo.site import Site
from tests.e2e.stage import INCIDENTS, Clock, Stage, Verdict

# A busy machine must not turn into a gap. Every other setting has its default.
SETTINGS = {f"INQUEST_{source}__TIMEOUT": "60s" for source in ("KUBERNETES", "PROMETHEUS", "JAEGER", "LOKI")}
SETTINGS["INQUEST_PROOF__WAIT"] = "60s"


def yield_to_the_shops(server, niceness):
    """Thirty runs at once would otherwise slow every shop down, and be the fault themselves."""
    os.setpriority(os.PRIO_PGRP, server.process.popen.pid, os.nice(0) + niceness)


@pytest.fixture(scope="package")
def played(request):
    wanted = INCIDENTS.keys() & {name for test in request.session.items for name in test.fixturenames}
    clock = Clock(len(wanted))
    with ThreadPoolExecutor(len(wanted)) as threads, Site(SETTINGS) as site:
        site.operator.start()
        yield_to_the_shops(site.operator, 19)
        for store in filter(None, (site.jaeger, site.prometheus, site.loki)):
            yield_to_the_shops(store, 10)  # Ahead of the runs, or scrapes are missed and spans come late.
        yield {name: threads.submit(Stage(site, clock, name).play, INCIDENTS[name]) for name in sorted(wanted)}


@pytest.fixture(autouse=True)
def show_verdicts(request, played):
    """Pytest shows this output when a test fails."""
    for name in INCIDENTS.keys() & request.fixturenames:
        result = request.getfixturevalue(name)
        for verdict in result.values() if isinstance(result, dict) else [result]:
            if isinstance(verdict, Verdict):
                print(verdict.text)
