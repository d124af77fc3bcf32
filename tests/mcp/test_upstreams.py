"""What an upstream is sent, over HTTP and on stdio, and how its calls and processes end."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from protem.local.ports import pick_port
from protem.local.tether import Tethered
from tests.mcp.clients import call, connect, post, reply, said, tool_call, until
from tests.support.api import ok
from tests.support.cast import ETHAN, OTHER, TRIAGE
from tests.support.programs import need
from tests.support.waiting import eventually

COMMAND = [sys.executable, "-P", str(Path(__file__).with_name("upstream.py"))]
KEY = "k-3f9a1c"
MASKED = "*" * len(KEY)
FREE = {"free": True}
GATED = {"scope": "deployments:write", "scenario": "devops-incident"}


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_running(pid):
    state = subprocess.run([need("ps"), "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


def written(marker):
    return marker.exists() and marker.read_text()


@pytest.fixture(scope="module")
def url():
    port = pick_port(0)
    with Tethered([*COMMAND, str(port)]):
        eventually(lambda: is_listening(port), 120)
        yield f"http://127.0.0.1:{port}/mcp"


def add(api, name, **upstream):
    file = api.organisation()
    actions = {"witness": FREE, "complain": FREE, "blab": FREE, "linger": GATED, "hang": GATED}
    service = {"enforcedBy": "proxy", "protocol": "mcp", "upstream": upstream, "actions": actions}
    file["services"][name] = service
    for agent in (TRIAGE, OTHER):
        file["agents"][agent]["services"] = [*{*file["agents"][agent]["services"], name}]
    ok(api.apply(file))


@pytest.fixture
def protem(unheld, url):
    add(unheld, "remote", url=url, secret={"env": "WITNESS_KEY", "header": "X-Api-Key"})
    add(unheld, "local", command=COMMAND, secret={"env": "WITNESS_KEY", "variable": "API_KEY"})
    return unheld


def witness(api, task, service, who=TRIAGE):
    return call(api, task, "witness", {}, service, who)["structuredContent"]


def grant(api, task, service, tool, **terms):
    return api.grant(task, action=tool, resource=f"{service}:/tools/{tool}", **terms)


def test_an_upstream_gets_its_secret_the_identity_and_nothing_of_the_agents(protem, task):
    message = tool_call("witness", {"b": 1.0, "a": [True]})
    message["params"]["_meta"] = {"protem/identity": "forged", "other": "forged"}
    message["params"]["requestState"] = "forged"
    forged = dict.fromkeys(("X-Palonexus-Subject", "X-Api-Key", "Cookie", "X-Other"), "forged")
    seen = reply(post(protem, task, message, "remote", headers=forged))["result"]
    assert "forged" not in json.dumps(seen)
    assert protem.tokens[TRIAGE] not in json.dumps(seen)
    headers, params = (seen["structuredContent"][part] for part in ("headers", "params"))
    assert json.dumps(params["arguments"]) == '{"a": [true], "b": 1}'
    assert (headers["x-api-key"], headers["x-palonexus-task"]) == (MASKED, task)
    assert (headers["x-palonexus-actor"], headers["x-palonexus-subject"]) == (TRIAGE, ETHAN)
    assert witness(protem, task, "remote", OTHER)["headers"]["x-palonexus-actor"] == OTHER


def test_an_upstreams_error_is_relayed_without_its_secret_and_not_logged(protem, task):
    result = call(protem, task, "complain", {}, "remote")
    assert f"bad key {MASKED}" in result["content"][0]["text"]
    assert "bad key" not in protem.server.output()


async def test_a_secret_is_masked_in_listings_progress_and_results(protem, task):
    heard = []

    async def note(progress, total, message):
        heard.append(message)

    async with connect(protem, task, "local") as client:
        listed = (await client.list_tools()).model_dump_json()
        result = await client.call_tool("blab", {}, None, note)
    assert f"Uses the key {MASKED}." in listed
    assert heard == [f"trying {MASKED}"]
    assert result.structured_content == {"keys": [MASKED], "reversed": KEY[::-1]}
    assert KEY not in result.content[0].text


def test_an_upstream_that_is_not_there_is_named(protem, task):
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        add(protem, "remote", url=f"http://127.0.0.1:{down.getsockname()[1]}/mcp")
        add(protem, "missing", command=["no-such-program"])
        for service in ("remote", "missing"):
            text = call(protem, task, "witness", {}, service)["content"][0]["text"]
            assert f"{service} cannot be reached" in text
    outcomes = protem.ledger(task=task, event="upstream_answered")
    assert [r["reason"] for r in outcomes] == ["upstream_unreachable"] * 2


def test_a_command_gets_its_secret_and_none_of_protems_environment(protem, task):
    seen = witness(protem, task, "local")
    assert seen["environment"]["API_KEY"] == MASKED
    assert not [name for name in seen["environment"] if name.startswith(("PROTEM", "WITNESS"))]
    assert seen["params"]["_meta"]["protem/identity"]["x-palonexus-actor"] == TRIAGE


def test_each_agent_keeps_a_process_of_its_own_until_it_dies_or_the_file_changes(protem, task):
    first = witness(protem, task, "local")["pid"]
    assert witness(protem, task, "local", OTHER)["pid"] != first
    assert witness(protem, task, "local")["pid"] == first

    os.kill(first, signal.SIGKILL)
    eventually(lambda: not is_running(first))
    second = witness(protem, task, "local")["pid"]

    add(protem, "local", command=COMMAND)
    assert "API_KEY" not in witness(protem, task, "local")["environment"]
    eventually(lambda: not is_running(second))


def test_past_the_cap_a_command_waits_for_a_busy_one_and_ends_an_idle_one(protem, task, tmp_path):
    small, marker = protem.replica(max_mcp_processes=1), tmp_path / "marker"
    first = witness(small, task, "local")["pid"]
    d = grant(protem, task, "local", "hang")
    with ThreadPoolExecutor() as pool:
        pool.submit(call, small, task, "hang", {"marker": str(marker)}, "local")
        eventually(lambda: written(marker))
        waiting = pool.submit(witness, small, task, "local", OTHER)
        eventually(lambda: protem.ledger(task=task, event="decision", actor=OTHER))
        assert is_running(first)
        ok(protem.revoke(d))
        second = waiting.result()["pid"]
    assert not is_running(first)
    witness(small, task, "local")
    assert not is_running(second)
    small.process.kill()


def test_a_call_counts_towards_the_rate_once(protem, task):
    slow = protem.replica(rate_limit=1)

    def ask():
        return post(slow, task, tool_call("witness", {}), "remote")

    assert ask().status_code == 200
    eventually(lambda: slow.authz(task).status_code == 429)
    # The first call to pass the door has taken all that the rate had to give.
    [answer] = eventually(lambda: [a for a in [ask()] if a.status_code != 429])
    assert not reply(answer)["result"]["isError"]
    slow.process.kill()


def test_an_older_upstream_gets_a_new_session_for_each_call(protem, task, url):
    add(protem, "remote", url=url.replace("/mcp", "/older"))
    calls = [witness(protem, task, "remote", who)["headers"] for who in (TRIAGE, OTHER, TRIAGE)]
    assert len({headers["mcp-session-id"] for headers in calls}) == 3


@pytest.mark.parametrize("path", ["/mcp", "/older"])
async def test_a_revoke_cuts_a_running_call(protem, task, tmp_path, url, path):
    add(protem, "remote", url=url.replace("/mcp", path))
    d, marker, heard = grant(protem, task, "remote", "linger", maxUses=1), tmp_path / "marker", []

    async def note(progress, total, message):
        heard.append(message)

    async with connect(protem, task, "remote") as client:
        call = asyncio.create_task(client.call_tool("linger", {"marker": str(marker)}, None, note))
        await until(lambda: heard == ["lingering"])
        ok(protem.revoke(d))
        assert said(await call)["reason"] == "revoked"
    await until(lambda: written(marker) == "stopped")


def test_an_expiry_cuts_a_command_that_will_not_stop(protem, task, tmp_path):
    pid = witness(protem, task, "local")["pid"]
    grant(protem, task, "local", "hang", ttlSeconds=4)
    result = call(protem, task, "hang", {"marker": str(tmp_path / "marker")}, "local")
    assert "cut while it ran (expired)" in result["content"][0]["text"]
    eventually(lambda: not is_running(pid))


def test_a_call_that_falls_silent_times_out(protem, task, tmp_path):
    impatient = protem.replica(upstream_timeout_seconds=1)
    grant(protem, task, "remote", "linger")
    result = call(impatient, task, "linger", {"marker": str(tmp_path / "marker")}, "remote")
    assert "did not answer in time" in result["content"][0]["text"]
    impatient.process.kill()


def test_no_command_outlives_protem(protem, task, tmp_path):
    doomed = protem.replica()
    grant(protem, task, "local", "hang")
    marker = tmp_path / "marker"
    with ThreadPoolExecutor() as pool:
        pool.submit(call, doomed, task, "hang", {"marker": str(marker)}, "local")
        pid = int(eventually(lambda: written(marker)))
        assert is_running(pid)
        os.kill(doomed.process.child.pid, signal.SIGKILL)
    eventually(lambda: not is_running(pid))
