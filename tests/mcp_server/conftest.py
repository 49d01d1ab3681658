import pytest
from click.testing import CliRunner

from inquest.cli import inquest
from tests.llm.incidents import incident


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """A recording in which payment fails."""
    folder = tmp_path_factory.mktemp("outside") / "incident"
    incident()[0].save(folder)
    return folder


@pytest.fixture
def shell():
    return lambda *words: CliRunner().invoke(inquest, list(map(str, words)), catch_exceptions=False)
