"""What is asked of an upstream: its tools, and a call that was allowed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TypeVar, cast

import mcp_types as types
from mcp.shared.dispatcher import ProgressFnT

from protem.domain import access
from protem.domain.errors import Forbidden, ProtemError
from protem.domain.organisation import Organisation, Service
from protem.operations.context import Context
from protem.operations.decisions import Decision
from protem.operations.racing import first_of
from protem.proxy import upstream
from protem.proxy.masking import Mask
from protem.proxy.mcp.connections import Connections
from protem.proxy.mcp.visit import Visit

_NEEDS_APPROVAL = "Each call waits for a person's approval."

Result = TypeVar("Result", types.ListToolsResult, types.CallToolResult)


def _masked(result: Result, mask: Mask) -> Result:
    said = result.model_dump(mode="json", by_alias=True, exclude_unset=True)
    masked = mask.json(said)
    return result if masked == said else result.model_validate(masked)


@asynccontextmanager
async def _patience(ctx: Context, service: Service) -> AsyncIterator[asyncio.Timeout]:
    try:
        async with asyncio.timeout(ctx.settings.upstream_timeout_seconds) as timeout:
            yield timeout
    except TimeoutError:
        raise upstream.UpstreamTimedOut(
            "upstream_timeout",
            f"{service.name} did not answer in time. "
            "It may have acted, so check before you repeat.",
        ) from None


async def list_tools(ctx: Context, connections: Connections, visit: Visit) -> list[types.Tool]:
    """The upstream's tools that this agent could call, with or without an approval."""
    org, actor = (await ctx.view()).org, visit.caller.name
    subject, service = visit.reach(org)
    identity = {b"x-palonexus-actor": actor.encode(), b"x-palonexus-subject": subject.encode()}
    tools: list[types.Tool] = []
    async with (
        _patience(ctx, service),
        connections.open(service, actor, subject, identity) as (client, mask),
    ):
        cursor = None
        while True:
            page = await client.list_tools(cursor=cursor)
            listed = _masked(page, mask).tools
            tools += filter(None, (_offer(org, actor, subject, service, t) for t in listed))
            if not (cursor := page.next_cursor):
                return tools


def _offer(
    org: Organisation, actor: str, subject: str, service: Service, tool: types.Tool
) -> types.Tool | None:
    try:
        gated = access.standing(org, actor, subject, service, tool.name).needs_grant
    except Forbidden:
        return None
    text = f"{tool.description or ''}\n\n{_NEEDS_APPROVAL}".strip() if gated else tool.description
    # Background tasks are not relayed, so none is offered.
    return tool.model_copy(update={"description": text, "execution": None})


async def call_tool(
    ctx: Context,
    connections: Connections,
    decision: Decision,
    arguments: dict[str, Any],
    report: ProgressFnT,
) -> types.CallToolResult:
    """Runs it once, for no longer than it is allowed, and records how it ended."""
    failure: str | None = "caller_gone"
    detail = {}
    try:
        result = await first_of(
            _exchange(ctx, connections, decision, arguments, report), upstream.cut(ctx, decision)
        )
        failure, detail = None, {"isError": result.is_error}
        return result
    except ProtemError as error:
        failure = error.code
        raise
    finally:
        await asyncio.shield(upstream.record_answer(ctx, decision, failure, **detail))


async def _exchange(
    ctx: Context,
    connections: Connections,
    decision: Decision,
    arguments: dict[str, Any],
    report: ProgressFnT,
) -> types.CallToolResult:
    seen, identity = decision.seen, upstream.identity_headers(decision)
    service = (await ctx.view()).org.services.get(seen.call.service)
    if service is None or service.protocol != "mcp":
        raise upstream.UpstreamFailed("no_upstream", f"{seen.call.service} has just been removed.")
    # A command is sent no headers, so the identity also travels in the message.
    meta = {"protem/identity": {name.decode(): value.decode() for name, value in identity.items()}}
    async with (
        _patience(ctx, service) as timeout,
        connections.open(service, seen.actor, seen.subject or "", identity) as (client, mask),
    ):

        async def relay(progress: float, total: float | None, message: str | None) -> None:
            if not timeout.expired():
                now = asyncio.get_running_loop().time()
                timeout.reschedule(now + ctx.settings.upstream_timeout_seconds)
            await report(progress, total, message and mask.text(message))

        result = await client.call_tool(
            seen.action,
            arguments,
            progress_callback=relay,
            meta=cast(types.RequestParamsMeta, meta),
        )
        return _masked(result, mask)
