"""Deny, approve, run once: with the official client on both revisions, and with LangChain."""

import asyncio

import mcp_types as types
import pytest
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from tests.mcp.clients import approve, call, connect, requests_of, said, times_closed, until
from tests.support import snippets
from tests.support.api import ok
from tests.support.cast import MAYA, TRIAGE


async def test_a_call_is_denied_then_approved_then_run_once(unheld, task, revision):
    async with connect(unheld, task, revision=revision) as client:
        first = await client.call_tool("close_ticket", {"id": task})
        [d] = requests_of(unheld, task)
        assert first.is_error
        assert d["approvalUrl"] in first.content[0].text
        assert said(first)["approvalUrl"] == d["approvalUrl"]
        assert (d["arguments"], d["maxUses"]) == ({"id": task}, 1)
        assert d["resource"] == "tickets-mcp:/tools/close_ticket"
        assert said(await client.call_tool("close_ticket", {"id": task})) == said(first)

        approve(unheld, d["id"])
        assert times_closed(unheld, task) == 0
        other = await client.call_tool("close_ticket", {"id": f"{task}-other"})
        assert other.is_error
        done = await client.call_tool("close_ticket", {"id": task})
        assert (done.is_error, done.structured_content["status"]) == (False, "closed")

        again = await client.call_tool("close_ticket", {"id": task})
        assert said(again)["reason"] == "pending"
        assert said(again)["delegationId"] != d["id"]
    assert (times_closed(unheld, task), times_closed(unheld, f"{task}-other")) == (1, 0)
    [answered] = unheld.ledger(task=task, event="upstream_answered")
    assert answered["delegationId"] == d["id"]


async def test_a_url_and_a_token_are_enough(unheld, task, revision):
    async with connect(unheld, None, revision=revision) as client:
        first = await client.call_tool("close_ticket", {"id": task})
    assert approve(unheld, said(first)["delegationId"])["task"].startswith("mcp-tok-")
    async with connect(unheld, None, revision=revision) as client:
        assert not (await client.call_tool("close_ticket", {"id": task})).is_error
    assert times_closed(unheld, task) == 1


@pytest.mark.parametrize(
    ("approves", "action", "reason"),
    [(False, "accept", "pending"), (True, "accept", None), (True, "decline", "declined")],
)
async def test_an_elicitation_is_no_approval(unheld, task, approves, action, reason):
    links = []

    async def answer(_, asked):
        links.append(asked.url)
        if approves:
            approve(unheld, asked.url.rpartition("/")[2])
        return types.ElicitResult(action=action)

    async with connect(unheld, task, elicitation_callback=answer) as client:
        result = await client.call_tool("close_ticket", {"id": task})
    assert links == [d["approvalUrl"] for d in requests_of(unheld, task)]
    assert said(result).get("reason") == reason
    assert times_closed(unheld, task) == (reason is None)


def test_a_large_float_can_be_asked_for(unheld, task):
    result = call(unheld, task, "close_ticket", {"id": 1e20})
    assert result["_meta"]["protem/decision"]["reason"] == "pending"


def test_a_denial_reaches_the_model_and_a_retry_pages_nobody(unheld, task):
    call(unheld, task, "close_ticket", {"id": task})
    [denied] = requests_of(unheld, task)
    ok(unheld.deny(denied, reason="still burning"))
    # A newer grant for other arguments must not hide the denial.
    call(unheld, task, "close_ticket", {"id": "another"})
    approve(unheld, requests_of(unheld, task)[0]["id"])

    result = call(unheld, task, "close_ticket", {"id": task})
    assert result["isError"]
    assert f'{MAYA} denied the request, saying: "still burning"' in result["content"][0]["text"]
    assert len(requests_of(unheld, task)) == 2


async def test_a_held_call_reports_progress_and_runs_when_approved(api, task, revision):
    messages = []

    async def note(progress, total, message):
        messages.append(message)

    async with connect(api, task, revision=revision) as client:
        held = asyncio.create_task(client.call_tool("close_ticket", {"id": task}, None, note))
        await until(lambda: messages)
        [d] = requests_of(api, task)
        assert d["approvalUrl"] in messages[0]
        approve(api, d["id"])
        assert not (await held).is_error
    assert times_closed(api, task) == 1


async def test_of_two_identical_held_calls_one_runs(up, task):
    async with connect(up, task) as client:
        calls = asyncio.gather(*(client.call_tool("close_ticket", {"id": task}) for _ in range(2)))
        await until(lambda: len(up.ledger(task=task, event="decision")) == 2)
        [d] = await until(lambda: requests_of(up, task))
        approve(up, d["id"])
        assert {said(result).get("reason") for result in await calls} == {None, "used_up"}
    assert (times_closed(up, task), len(requests_of(up, task))) == (1, 1)


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


@pytest.mark.filterwarnings("ignore:`langchain.mcp` is in beta")
async def test_a_langchain_agent_pauses_and_resumes(unheld, task):
    def closing(id):
        return AIMessage("", tool_calls=[{"name": "close_ticket", "args": {"id": task}, "id": id}])

    links = []

    def resume_unapproved_then_approved(link):
        assert times_closed(unheld, task) == 0
        if links:
            approve(unheld, link.rpartition("/")[2])
        links.append(link)

    model = Scripted(messages=iter([closing("1"), closing("2"), AIMessage("Closed.")]))
    close_it = snippets.run("docs/mcp.md", "MCPAdapter")["close_it"]
    url, token = f"{unheld.url}/mcp/tickets-mcp", unheld.tokens[TRIAGE]
    messages = await close_it(url, token, model, resume_unapproved_then_approved)
    refused, ran = (message for message in messages if message.type == "tool")
    assert (refused.status, ran.status) == ("error", "success")
    assert links[0] in refused.text
    assert times_closed(unheld, task) == 1
