"""Fixtures. A server is shared wherever a test can keep to a task of its own."""

from pathlib import Path

import pytest

from protem.local.temporal_server import EmbeddedTemporal
from tests.support.api import new_task, ok
from tests.support.cast import OPERATOR
from tests.support.postgres import Postgres
from tests.support.programs import need
from tests.support.stack import Cluster, Up


@pytest.fixture
def task():
    return new_task()


@pytest.fixture(scope="session")
def _shared_up(tmp_path_factory):
    with Up(tmp_path_factory.mktemp("up")) as up:
        yield up


@pytest.fixture(scope="session")
def _shared_on_postgres(tmp_path_factory, temporal, postgres):
    folder = tmp_path_factory.mktemp("on-postgres")
    with Cluster(folder, temporal, database_url=postgres.create_database()) as cluster:
        cluster.serve_upstreams()
        yield cluster


def _left_clean(stack):
    file = stack.organisation()
    yield stack
    ok(stack.post(OPERATOR, "/v1/revocation/cascade", all=True))
    if stack.organisation() != file:
        ok(stack.apply(file))


@pytest.fixture
def up(_shared_up):
    """A shared `protem up --sample` with default settings.

    After each test its delegations are ended and its organisation file is put back. A test that
    removes one of the sample's names, or harms the server, needs a server of its own.
    """
    yield from _left_clean(_shared_up)


@pytest.fixture(params=["sqlite", "postgresql"])
def api(request):
    """As `up`, and then again as `serve` and `worker` on PostgreSQL."""
    name = "_shared_up" if request.param == "sqlite" else "_shared_on_postgres"
    yield from _left_clean(request.getfixturevalue(name))


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    """A shared Temporal server, for a `Cluster` that will not stop it."""
    folder = tmp_path_factory.mktemp("temporal")
    with EmbeddedTemporal(Path(need("temporal")), folder, port=0, ui_port=None) as server:
        yield server


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server
