import asyncio
from pathlib import Path

import pytest
from temporalio.client import Client

from protem.local.temporal_server import EmbeddedTemporal
from tests.support.programs import need
from tests.support.stack import Cluster


@pytest.fixture(scope="module")
def _own_cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("promises")
    with (
        EmbeddedTemporal(Path(need("temporal")), folder, port=0, ui_port=None) as temporal,
        Cluster(folder, temporal, sweep_seconds=0.3) as cluster,
    ):
        yield cluster


@pytest.fixture
def cluster(_own_cluster):
    """Temporal, `serve` and `worker`, each of which a test may kill. All are started again."""
    _own_cluster.temporal.start()
    for process in (_own_cluster.server, _own_cluster.worker):
        if not process.child.running:
            process.start()
    return _own_cluster


@pytest.fixture
def workflow(cluster):
    """Runs `act(handle, client)` on a delegation's workflow, as anyone who can reach Temporal."""

    def run(d, act):
        async def main():
            client = await Client.connect(cluster.temporal.address)
            return await act(client.get_workflow_handle(d["id"]), client)

        return asyncio.run(main())

    return run
