"""Single looks at a cause that only telemetry shows. The stores are real, and their last five minutes come later."""

import random
import time
from contextlib import closing
from datetime import timedelta

import numpy as np
import pytest

from bench.estate import CHAIN, SCRAPE, Estate, trace_of
from inquest.agent.recovery import Look
from inquest.controller.run import FollowedInquiry
from inquest.resource.recovery import Outcome, Recovery
from inquest.resource.spec import Spec
from inquest.settings import Settings
from inquest.sources.checkups import Checkups
from inquest.sources.live import Backends
from inquest.sources.promapi import Grid
from lab.servers.process import http, wait_for
from tests.sources.support import calls

LATER = 300


@pytest.fixture
def incident(control_plane, prometheus, jaeger, monkeypatch, request):
    """inventory's errors pass up the chain to frontend. Gives the site, the namespace, the verdict and a look."""
    monkeypatch.setenv("KUBECONFIG", str(control_plane.kubeconfig))
    site, namespace = Estate(control_plane, prometheus, jaeger, None, time.time() - LATER), f"look-{time.time_ns()}"
    site.add_shop(namespace, "inventory")
    stores = {"prometheus": {"url": prometheus.url}, "jaeger": {"url": jaeger.url}}
    settings = Settings(**{name: stores[name] for name in getattr(request, "param", stores)})
    spec = Spec(service="frontend", started_at=site.noticed)
    with closing(Backends(settings)) as backends:
        verdict = FollowedInquiry(spec, backends.source(namespace, spec.started_at.timestamp()), settings).finish()
        assert [cause.name for cause in verdict.causes] == ["inventory"]

        def look(so_far=None, last=False):
            one = Look(Checkups(backends), settings.operator, namespace, spec, verdict, so_far or Recovery())
            return one.take(last=last)

        yield site, namespace, verdict, look


def go_on(site, namespace, failing):
    site.prometheus.write(
        calls(namespace, name, rate, site.now + LATER, failed=failed, every=SCRAPE, length=LATER)
        for name in CHAIN
        for failed, rate in ((False, 1), (True, name in failing))
    )


def test_silence_is_no_recovery_and_normal_samples_are(incident):
    site, namespace, _, look = incident
    silent = look(look())
    assert (silent.outcome, silent.message) == (
        Outcome.FOLLOWING,
        "It could not be measured: There are no new samples of frontend.",
    )
    assert look(silent, last=True).outcome is Outcome.EXPIRED

    go_on(site, namespace, failing=())
    ended = look(silent)
    assert (ended.outcome, ended.change) == (Outcome.RECOVERED, "")
    assert 0 <= ended.ended_at.timestamp() - site.now <= 90


def test_a_stray_sample_does_not_restart_the_calm_but_a_relapse_does(incident, monkeypatch):
    site, _, verdict, look = incident
    symptom = verdict.work.watch.symptom

    def after(*sizes):
        values = np.array([[symptom.usual + size * (symptom.threshold - symptom.usual) for size in sizes]])
        grid = Grid(int(site.now), SCRAPE, len(sizes))
        monkeypatch.setattr(Checkups, "metrics", lambda _, queries, *__: (grid, [values] * len(queries)))
        return look()

    assert after(20, 0, 0, 0, 1.5, 0, 0, 0, 0, 0).ended_at.timestamp() == int(site.now) + SCRAPE
    assert after(20, 0, 0, 0, 20, 0, 0, 0, 0, 0).work.calm_since.timestamp() == int(site.now) + 5 * SCRAPE
    assert after(20, 0, 0, 0, 0, 0, 0, 0, 2, 2).outcome is Outcome.FOLLOWING
    assert after(*[0.5, 2] * 8).outcome is Outcome.FOLLOWING


def test_a_symptom_that_outlasts_the_harm_at_its_place_persists(incident):
    site, namespace, _, look = incident
    assert look().work.gone_since is None
    go_on(site, namespace, failing=CHAIN[:2])
    waiting = look()
    assert waiting.outcome is Outcome.FOLLOWING
    waiting.work.gone_since -= timedelta(seconds=LATER)
    waiting.work.measured_until -= timedelta(seconds=2 * SCRAPE)
    assert look(waiting).outcome is Outcome.PERSISTS


@pytest.mark.parametrize("incident", [["jaeger"]], indirect=True)
def test_without_metrics_spans_show_the_end(incident):
    site, namespace, verdict, look = incident
    assert verdict.work.watch.symptom.signal == "failures"
    harmed = look()
    assert harmed.work.calm_since is None

    harmed.work.measured_until -= timedelta(seconds=LATER - 10)
    times = range(int(site.now) + 20, int(site.now) + LATER - 20, 10)
    spans = [span for at in times for span in trace_of(namespace, at, -1, random.Random(at))]
    site.jaeger.write(spans)
    wait_for(lambda: http.get(f"{site.jaeger.url}/api/traces/{spans[-1]['traceId']}").is_success, "the spans")
    assert look(harmed).work.calm_since
