import asyncio
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes
from temporalio.service import RetryConfig

from protem.domain.errors import Conflict, Unavailable
from protem.local import temporal_server
from protem.local.ports import is_free, pick_port
from protem.local.temporal_server import EmbeddedTemporal, lock_folder
from protem.local.tether import Tethered
from tests.support.programs import need

PARENT = """
import signal, sys
from pathlib import Path
from protem.local.temporal_server import EmbeddedTemporal, lock_folder
binary, folder = map(Path, sys.argv[1:])
with lock_folder(folder), EmbeddedTemporal(binary, folder, port=0, ui_port=None) as server:
    print(server.address, flush=True)
    signal.pause()
"""


@pytest.fixture(scope="module")
def binary():
    return Path(need("temporal"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("temporal") / "données ?#%20"


@pytest.fixture(scope="module")
def server(binary, folder):
    with EmbeddedTemporal(binary, folder, port=0, ui_port=0) as server:
        yield server


def port_of(address):
    return int(address.rpartition(":")[2])


async def start_workflow(address, name, **options):
    client = await Client.connect(address)
    return await client.start_workflow("Waiting", id=name, task_queue="nobody", **options)


async def status_of(address, name):
    client = await Client.connect(address)
    return (await client.get_workflow_handle(name).describe()).status


def test_the_ui_shows_the_default_namespace(server):
    answer = httpx2.get(f"{server.ui_url}/api/v1/namespaces/default", trust_env=False, timeout=60)
    assert answer.json()["namespaceInfo"]["name"] == "default"


async def test_a_new_search_attribute_is_usable_at_once(server):
    client = await Client.connect(server.address)
    await client.operator_service.add_search_attributes(
        AddSearchAttributesRequest(
            namespace="default",
            search_attributes={"Fresh": IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD},
        )
    )
    key = SearchAttributeKey.for_keyword("Fresh")
    attributes = TypedSearchAttributes([SearchAttributePair(key, "yes")])
    handle = await start_workflow(server.address, "tagged", search_attributes=attributes)
    assert (await handle.describe()).typed_search_attributes[key] == "yes"


async def test_a_burst_of_searches_is_not_throttled(server):
    client = await Client.connect(server.address, retry_config=RetryConfig(max_retries=1))
    counts = await asyncio.gather(
        *(client.count_workflows("WorkflowType='Unknown'") for _ in range(300))
    )
    assert {answer.count for answer in counts} == {0}


@pytest.mark.parametrize("end", [EmbeddedTemporal.kill, EmbeddedTemporal.stop])
async def test_a_restart_keeps_ports_and_workflows(server, end):
    address, ui_url = server.address, server.ui_url
    await start_workflow(address, end.__name__)
    end(server)
    assert server.pid is None
    assert is_free(port_of(address))
    server.start()
    assert (server.address, server.ui_url) == (address, ui_url)
    assert await status_of(address, end.__name__) == WorkflowExecutionStatus.RUNNING


async def test_a_new_server_takes_over_straight_after_the_parent_is_killed(binary, tmp_path):
    command = [sys.executable, "-c", PARENT, binary, tmp_path]
    with Tethered(command, stdout=subprocess.PIPE, text=True) as parent:
        with parent.process.stdout as output:
            address = output.readline().strip()
        await start_workflow(address, "survivor")
        os.kill(parent.pid, signal.SIGKILL)
        successor = EmbeddedTemporal(binary, tmp_path, port=0, ui_port=None)
        with lock_folder(tmp_path), successor:
            assert is_free(port_of(address))
            assert successor.ui_url is None
            assert await status_of(successor.address, "survivor") == WorkflowExecutionStatus.RUNNING


def test_a_restart_whose_port_was_taken_fails_rather_than_moves(server):
    server.kill()
    with (
        socket.create_server(("127.0.0.1", port_of(server.address))),
        pytest.raises(Unavailable, match="address already in use"),
    ):
        server.start()
    server.start()


def test_a_database_that_is_open_is_refused_to_a_second_server(server, binary, folder, monkeypatch):
    monkeypatch.setattr(temporal_server, "_LOCK_SECONDS", 0.1)
    with pytest.raises(Conflict, match="has its database open"):
        EmbeddedTemporal(binary, folder, port=0, ui_port=None).start()


def test_busy_ports_give_way_to_free_ones(binary, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        taken = busy.getsockname()[1]
        with EmbeddedTemporal(binary, tmp_path, port=taken, ui_port=taken) as server:
            assert len({taken, port_of(server.address), port_of(server.ui_url)}) == 3


async def test_two_servers_that_race_for_the_same_ports_each_get_their_own(binary, tmp_path):
    ports = {"port": pick_port(0), "ui_port": pick_port(0)}
    one, other = (EmbeddedTemporal(binary, tmp_path / name, **ports) for name in "ab")
    try:
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(EmbeddedTemporal.start, [one, other]))
        assert one.ui_url != other.ui_url
        # One server would refuse the second workflow of the same name.
        await start_workflow(one.address, "twin")
        await start_workflow(other.address, "twin")
    finally:
        one.kill()
        other.kill()


def test_a_first_start_that_was_cut_short_does_not_spoil_the_next(binary, tmp_path):
    crashing = tmp_path / "crashing"
    crashing.write_text("#!/bin/sh\n: > temporal.db\necho 'out of luck' >&2\nexit 1\n")
    crashing.chmod(0o755)
    with pytest.raises(Unavailable, match="out of luck"):
        EmbeddedTemporal(crashing, tmp_path, port=0, ui_port=None).start()
    with EmbeddedTemporal(binary, tmp_path, port=0, ui_port=None) as server:
        assert server.pid is not None


def test_a_damaged_database_is_reported_from_the_log_and_left_alone(binary, tmp_path):
    damaged = b"not a database" * 100
    (tmp_path / "temporal.db").write_bytes(damaged)
    with pytest.raises(Unavailable, match="file is not a database"):
        EmbeddedTemporal(binary, tmp_path, port=0, ui_port=None).start()
    assert (tmp_path / "temporal.db").read_bytes() == damaged


def test_a_data_folder_serves_one_up_at_a_time(tmp_path):
    folder = tmp_path / "new"
    with lock_folder(folder), pytest.raises(Conflict, match="--data-dir"), lock_folder(folder):
        pass
    with lock_folder(folder):
        assert folder.stat().st_mode & 0o777 == 0o700


def test_a_file_given_as_the_data_folder_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Unavailable, match="Cannot write in"), lock_folder(tmp_path / "file"):
        pass
