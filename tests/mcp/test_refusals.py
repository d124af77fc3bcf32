"""What is hidden and refused, and how a client is told."""

import json

import pytest
from mcp.shared.exceptions import MCPError

from protem import sample
from tests.mcp.clients import (
    ACCEPT,
    approve,
    call,
    connect,
    post,
    reply,
    requests_of,
    said,
    times_closed,
    tool_call,
)
from tests.support.api import ok, verdict
from tests.support.cast import ETHAN, MAYA, OTHER, TRIAGE

LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


async def listed(client):
    return {tool.name: tool.description for tool in (await client.list_tools()).tools}


async def test_only_the_tools_in_the_file_exist(unheld, task, revision):
    async with connect(unheld, task, revision=revision) as client:
        tools = await listed(client)
        assert {name: "approval" in text for name, text in tools.items()} == {
            "get_ticket": False,
            "close_ticket": True,
        }
        assert said(await client.call_tool("reopen_all_tickets"))["reason"] == "unknown_action"
        with pytest.raises(MCPError, match="not found"):
            await client.read_resource("tickets://closed")
        with pytest.raises(MCPError, match="not found"):
            await client.list_prompts()
    assert [r["reason"] for r in unheld.ledger(task=task)] == ["unknown_action"]


async def test_a_changed_file_counts_at_once(unheld, task, revision):
    file = unheld.organisation()
    actions = file["services"]["tickets-mcp"]["actions"]
    async with connect(unheld, task, revision=revision) as client:
        assert not (await client.call_tool("get_ticket", {"id": task})).is_error
        actions["get_ticket"] = actions.pop("close_ticket")
        ok(unheld.apply(file))
        assert list(await listed(client)) == ["get_ticket"]
        assert said(await client.call_tool("get_ticket", {"id": task}))["reason"] == "pending"

        file["people"][ETHAN]["scopes"] = []
        ok(unheld.apply(file))
        assert await listed(client) == {}

        file["agents"][TRIAGE]["services"].remove("tickets-mcp")
        ok(unheld.apply(file))
        with pytest.raises(MCPError, match="not on the allowlist"):
            await client.list_tools()


@pytest.mark.parametrize("method", ["POST", "GET", "DELETE"])
def test_every_request_needs_a_token(unheld, method):
    for headers in ({}, {"Authorization": "Bearer ptm_unknown"}):
        answer = unheld.http.request(method, "/mcp/tickets-mcp", headers=ACCEPT | headers)
        assert verdict(answer) == (401, "unauthenticated")
        assert answer.headers["www-authenticate"].startswith("Bearer")


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({"who": OTHER}, (403, "not_allowlisted")),
        ({"who": MAYA}, (403, "actor_mismatch")),
        ({"headers": {"X-Palonexus-Actor": OTHER}}, (403, "actor_mismatch")),
        ({"headers": {"X-Palonexus-On-Behalf-Of": MAYA}}, (403, "subject_not_allowed")),
        ({"service": "nothing"}, (403, "unknown_service")),
        ({"service": "scale_deployment"}, (403, "wrong_enforcement_point")),
    ],
)
def test_who_may_not_call_may_not_list(unheld, task, asked, expected):
    assert verdict(post(unheld, task, LIST, **asked)) == expected
    result = reply(post(unheld, task, tool_call("get_ticket", {"id": task}), **asked))["result"]
    assert result["_meta"]["protem/decision"]["reason"] == expected[1]


def with_arguments(text):
    return json.dumps(tool_call("close_ticket", "HERE")).replace('"HERE"', text)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (with_arguments('{"id": "1", "id": "2"}'), (422, "invalid_json")),
        (with_arguments('{"id": NaN}'), (422, "invalid_json")),
        (with_arguments('{"id": 1e999}'), (422, "invalid_json")),
        (with_arguments('{"id":'), (422, "invalid_json")),
        (with_arguments('{}, "name": "get_ticket"'), (422, "invalid_json")),
        (with_arguments(json.dumps({"id": "x" * 70_000})), (413, "too_large")),
        ([tool_call("close_ticket", {"id": "1"})], (422, "invalid_request")),
        (tool_call("\ud800", {}), (422, "invalid_request")),
        (tool_call(["close_ticket"], {}), (422, "invalid_request")),
        (tool_call("x" * 257, {}), (422, "too_long")),
    ],
    ids=range(10),
)
def test_a_body_that_could_be_read_two_ways_is_refused(unheld, task, body, expected):
    assert verdict(post(unheld, task, body)) == expected
    assert unheld.ledger(task=task) == []


@pytest.mark.parametrize(
    "text",
    ["[]", "null", '"{}"', '{"id": 9007199254740993}', '{"id":' * 40 + "1" + "}" * 40],
    ids=lambda text: text[:24],
)
def test_bad_arguments_are_never_read_as_none(unheld, task, text):
    answer = reply(post(unheld, task, with_arguments(text)))
    assert "error" in answer or "invalid_arguments" in answer["result"]["content"][0]["text"]
    assert unheld.ledger(task=task) == []


def test_the_body_decides_and_not_the_name_header(unheld, task):
    message = tool_call("close_ticket", {"id": task})
    post(unheld, task, message, headers={"Mcp-Name": "get_ticket", "Mcp-Method": "tools/list"})
    assert [d["action"] for d in requests_of(unheld, task)] == ["close_ticket"]
    assert times_closed(unheld, task) == 0


def test_another_agent_cannot_use_the_approval(unheld, task):
    file = unheld.organisation()
    file["agents"][OTHER]["services"].append("tickets-mcp")
    ok(unheld.apply(file))
    call(unheld, task, "close_ticket", {"id": task})
    approve(unheld, requests_of(unheld, task)[0]["id"])
    assert call(unheld, task, "close_ticket", {"id": task}, who=OTHER)["isError"]
    assert times_closed(unheld, task) == 0


def test_the_sample_server_demands_its_secret(unheld):
    url = unheld.organisation()["services"]["tickets-mcp"]["upstream"]["url"]
    secret = sample.secret_file(unheld.data_dir, "tickets-mcp").read_text()
    for token, status in ((unheld.tokens[TRIAGE], 401), (secret, 200)):
        headers = ACCEPT | {"Authorization": f"Bearer {token}"}
        assert unheld.http.post(url, headers=headers, json=LIST).status_code == status


def test_without_the_extra_it_says_what_to_install_and_still_limits_the_rate(
    unheld, task, tmp_path, monkeypatch
):
    for name in ("mcp", "mcp_types"):
        (tmp_path / f"{name}.py").write_text("raise ModuleNotFoundError")
    monkeypatch.setitem(unheld.env, "PYTHONPATH", str(tmp_path))
    bare = unheld.replica(rate_limit=2)
    answer = post(bare, task, LIST)
    assert verdict(answer) == (501, "mcp_not_installed")
    assert "protem[mcp]" in reply(answer)["error"]["message"]
    limited = next(a for _ in range(200) if (a := post(bare, task, LIST)).status_code != 501)
    assert (verdict(limited), limited.headers["retry-after"]) == ((429, "rate_limited"), "1")
    bare.process.kill()
