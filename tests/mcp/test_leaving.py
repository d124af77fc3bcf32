"""An approval that comes after the client has left runs nothing."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

from tests.mcp.clients import (
    ACCEPT,
    approve,
    call,
    connect,
    post,
    reply,
    requests_of,
    times_closed,
    tool_call,
    until,
)
from tests.support.cast import TRIAGE
from tests.support.waiting import eventually


def assert_only_a_retry_runs_it(api, task):
    # A whole call through the same server lets it learn that the earlier client has gone.
    assert times_closed(api, task) == 0
    [d] = requests_of(api, task)
    approve(api, d["id"])
    assert times_closed(api, task) == 0
    assert not call(api, task, "close_ticket", {"id": task})["isError"]
    assert times_closed(api, task) == 1


async def test_the_official_client_gives_up(up, task, revision):
    async with connect(up, task, revision=revision) as client:
        held = asyncio.create_task(client.call_tool("close_ticket", {"id": task}))
        await until(lambda: requests_of(up, task))
        held.cancel()
        await asyncio.wait([held])
        await client.list_tools()
        await asyncio.to_thread(assert_only_a_retry_runs_it, up, task)


def test_the_connection_drops(up, task):
    headers = up.auth(TRIAGE) | ACCEPT | {"X-Palonexus-Task": task}
    body = json.dumps(tool_call("close_ticket", {"id": task}))
    with up.http.stream("POST", "/mcp/tickets-mcp", headers=headers, content=body):
        eventually(lambda: requests_of(up, task))
    assert_only_a_retry_runs_it(up, task)


def test_a_cancellation_counts_on_any_replica_and_only_with_its_token(unheld, task):
    holding = unheld.replica(mcp_hold_seconds=120)
    stranger = {"Authorization": f"Bearer {unheld.tokens[TRIAGE]}"}
    unheld.issue_token(TRIAGE)
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
    hello["clientInfo"] = {"name": "by hand", "version": "1"}
    begun = post(unheld, task, {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello})
    session = {"Mcp-Session-Id": begun.headers["mcp-session-id"]}

    def cancelled_through(replica, id, token):
        with ThreadPoolExecutor() as pool:
            message = tool_call("close_ticket", {"id": f"{task}-{id}"}, id)
            held = pool.submit(post, holding, task, message, headers=session)
            eventually(lambda: len(requests_of(unheld, task)) == id)
            cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled"}
            cancel["params"] = {"requestId": id}
            assert post(replica, task, cancel, headers=session | token).status_code == 202
            approve(unheld, requests_of(unheld, task)[0]["id"])
            said = reply(held.result())["result"]["_meta"]["protem/decision"]
        return said.get("reason"), times_closed(unheld, f"{task}-{id}")

    assert cancelled_through(holding, 1, {}) == ("cancelled", 0)
    assert cancelled_through(unheld, 2, {}) == ("call_already_claimed", 0)
    assert cancelled_through(holding, 3, stranger) == (None, 1)
    holding.process.kill()
