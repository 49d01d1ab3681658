import secrets
import time
from contextlib import ExitStack, closing

import pytest

from inquest.settings.sources import SourceSettings
from inquest.sources.live import Backends
from tests.sources.standins import StandIn


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def connect(stack, monkeypatch, tmp_path):
    """Makes Backends from settings. They see no cluster unless they are given a kubeconfig."""

    def connect(kubeconfig=tmp_path / "no-kubeconfig", **settings):
        monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
        monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        # A busy machine must not turn into a gap.
        patient = {"kubernetes": {}} | settings
        for name in patient.keys() & {"kubernetes", "prometheus", "jaeger", "tempo", "loki"}:
            patient[name] = {"timeout": 60} | patient[name]
        return stack.enter_context(closing(Backends(SourceSettings(**patient))))

    return connect


@pytest.fixture
def serve(stack):
    return lambda answer, **options: stack.enter_context(StandIn(answer, **options))


@pytest.fixture
def name():
    """A namespace that exists only in telemetry."""
    return f"shop-{secrets.token_hex(4)}"


@pytest.fixture
def end():
    """A whole minute, a little while ago."""
    return time.time() // 60 * 60 - 60
