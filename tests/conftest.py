"""Real servers, each started on first use and shared by the tests that follow.

Tests keep apart by namespace. One that stops or reconfigures a server starts its own from `lab.servers`.
"""

import shutil

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from lab.servers import Jaeger, Jaeger2, Kubernetes, Loki, Prometheus, VictoriaMetrics

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")
# Hypothesis also draws the literals of whichever modules are loaded, so its examples would vary with the tests' order.
providers._get_local_constants = lambda: providers.Constants()


def serve(kind):
    with kind() as server:
        yield server


def serve_from_path(kind):
    if not kind.find():
        pytest.skip(f"{kind.programs[0]} is not on PATH")
    yield from serve(kind)


@pytest.fixture(scope="session")
def cluster():
    yield from serve(Kubernetes)


@pytest.fixture
def namespace(cluster):
    return cluster.namespace()


@pytest.fixture(scope="module")
def prometheus():
    """One for each file: series that name no namespace would show in the gaps of whichever file runs next."""
    yield from serve(Prometheus)


@pytest.fixture(scope="session")
def jaeger():
    yield from serve(Jaeger)


@pytest.fixture(scope="session")
def jaeger2():
    if not shutil.which("go"):
        pytest.skip("Jaeger 2 is a Go module, and go is not on PATH")
    yield from serve(Jaeger2)


@pytest.fixture(scope="session")
def loki():
    yield from serve_from_path(Loki)


@pytest.fixture(scope="session")
def victoria_metrics():
    yield from serve_from_path(VictoriaMetrics)
