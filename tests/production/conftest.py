import pytest

from protem.local.ports import pick_port
from tests.support.stack import Cluster


@pytest.fixture(scope="package")
def pair(tmp_path_factory, temporal, postgres):
    """Two replicas and a worker on PostgreSQL. The second replica is `pair.other`."""
    folder = tmp_path_factory.mktemp("pair")
    with Cluster(folder, temporal, database_url=postgres.create_database()) as cluster:
        cluster.other = cluster.replica(metrics_port=pick_port(0))
        yield cluster
