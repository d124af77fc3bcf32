"""Calling `/mcp/{service}`: with the official client, and by hand."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.api import ok
from tests.support.cast import TRIAGE
from tests.support.waiting import eventually

MODES = {"2026-07-28": "auto", "2025-11-25": "legacy"}
ACCEPT = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}


@asynccontextmanager
async def connect(api, task, service="tickets-mcp", who=TRIAGE, revision="2026-07-28", **options):
    headers = api.auth(who) | ({"X-Palonexus-Task": task} if task else {})
    async with httpx2.AsyncClient(headers=headers, timeout=90, trust_env=False) as http:
        transport = streamable_http_client(f"{api.url}/mcp/{service}", http_client=http)
        async with Client(transport, mode=MODES[revision], **options) as client:
            assert client.protocol_version == revision
            yield client


def said(result):
    return result.meta["protem/decision"]


def tool_call(tool, arguments, id=1):
    params = {"name": tool, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}


def post(api, task, message, service="tickets-mcp", who=TRIAGE, headers=None):
    """One 2025-11-25 message. Text is sent as it is."""
    body = message if isinstance(message, str) else json.dumps(message)
    headers = ACCEPT | {"X-Palonexus-Task": task} | (headers or {})
    return api.send(who, "POST", f"/mcp/{service}", headers, content=body)


def reply(response):
    """The JSON-RPC answer, whether it came alone or at the end of a stream."""
    events = [line[5:] for line in response.text.splitlines() if line.startswith("data:")]
    return json.loads(events[-1] if events else response.text)


def call(api, task, tool, arguments, service="tickets-mcp", who=TRIAGE):
    return reply(post(api, task, tool_call(tool, arguments), service, who))["result"]


def times_closed(api, ticket):
    return call(api, "counting", "get_ticket", {"id": ticket})["structuredContent"]["timesClosed"]


def requests_of(api, task):
    return ok(api.get(TRIAGE, "/v1/delegations", task=task))["items"]


def approve(api, id):
    ok(api.approve({"id": id}))
    return api.show({"id": id, "actorName": TRIAGE}, wait=60)


async def until(condition):
    return await asyncio.to_thread(eventually, condition)
