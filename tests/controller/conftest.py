import pytest

from lab.servers import Kubernetes
from tests.controller.support import Space, serve_investigations


@pytest.fixture(scope="session")
def control_plane():
    """Not the shared cluster: these tests restart it, and their operators serve every namespace."""
    with Kubernetes(controllers=False) as cluster:
        serve_investigations(cluster)
        yield cluster


@pytest.fixture
def new_space(control_plane):
    spaces = []

    def make(name=None):
        spaces.append(Space(control_plane, name or control_plane.namespace()))
        return spaces[-1]

    yield make
    for space in spaces:
        control_plane.request("DELETE", space.path)


@pytest.fixture
def space(new_space):
    return new_space()
