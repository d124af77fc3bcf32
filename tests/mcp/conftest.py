"""A Protem that does not hold MCP calls, so that "ask, approve, retry" takes no waiting."""

import pytest

from tests.conftest import _left_clean
from tests.mcp.clients import MODES
from tests.support.stack import Cluster


@pytest.fixture(scope="session")
def _unheld(tmp_path_factory, temporal):
    settings = {"mcp_hold_seconds": 0, "denial_cooldown_seconds": 0, "WITNESS_KEY": "k-3f9a1c"}
    with Cluster(tmp_path_factory.mktemp("mcp"), temporal, **settings) as cluster:
        cluster.serve_upstreams()
        yield cluster


@pytest.fixture
def unheld(_unheld):
    yield from _left_clean(_unheld)


@pytest.fixture(params=MODES)
def revision(request):
    return request.param
