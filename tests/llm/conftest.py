from contextlib import closing

import pytest

from inquest.llm import chat
from tests.llm.scripted import ScriptedModel


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(chat, "RETRY_WAITS", (0.01, 0.01))


@pytest.fixture(params=["openai", "anthropic"])
def model(request):
    with closing(ScriptedModel(request.param)) as server:
        yield server
