"""The MCP server that agents see. It has tools and nothing else, and keeps no sessions."""

import asyncio
import hashlib
import secrets
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from importlib.metadata import version
from typing import Any, Self, TypeVar

import mcp_types as types
from mcp.server import Server, ServerRequestContext
from mcp.server.session import ServerSession
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from protem.domain.errors import ProtemError
from protem.operations import tool_calls
from protem.operations.context import Context
from protem.proxy.mcp import results, running
from protem.proxy.mcp.connections import Connections
from protem.proxy.mcp.gate import Gate, NotRun
from protem.proxy.mcp.visit import SESSION, Visit

T = TypeVar("T")
Asked = ServerRequestContext[Any, Request]
Answer = types.CallToolResult | types.InputRequiredResult

_VISIT = "protem.visit"


class _Progress:
    """Progress must rise, so the upstream's is counted on from where the hold's left off."""

    def __init__(self, session: ServerSession) -> None:
        self._session = session
        self._held = 0

    async def waiting(self, message: str) -> None:
        await self._session.report_progress(self._held, None, message)
        self._held += 1

    async def running(self, progress: float, total: float | None, message: str | None) -> None:
        held = self._held
        await self._session.report_progress(held + progress, total and held + total, message)


class Front:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._connections = Connections(ctx.settings)
        self._calls: dict[str, asyncio.Task[Answer]] = {}
        server: Server[Any] = Server(
            "protem",
            version=version("protem"),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            # `Mcp-Param-*` headers are neither read nor forwarded, so they need no schema.
            get_tool_input_schema=lambda _: None,
        )
        self._manager = StreamableHTTPSessionManager(
            server, stateless=True, max_request_body_size=ctx.settings.max_body_bytes
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        async with aclosing(self._connections), self._manager.run():
            yield self

    async def _cancel(self, visit: Visit) -> None:
        """Before 2026-07-28 a client gives up by a message, which may come to any replica."""
        if call_id := _call_id(visit, visit.params.get("requestId")):
            if call := self._calls.get(call_id):
                call.cancel()
            else:
                await tool_calls.give_up(self._ctx, visit.caller, call_id)

    async def handle(self, visit: Visit, scope: Scope, receive: Receive, send: Send) -> None:
        if visit.method == "notifications/cancelled":
            await self._cancel(visit)
        unread = [{"type": "http.request", "body": visit.body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def name_session(message: Message) -> None:
            if message["type"] == "http.response.start":
                session = (SESSION, secrets.token_urlsafe(16).encode())
                message = {**message, "headers": [*message["headers"], session]}
            await send(message)

        answer = name_session if visit.method == "initialize" else send
        await self._manager.handle_request({**scope, _VISIT: visit}, replay, answer)

    async def _list_tools(self, asked: Asked, _: object) -> types.ListToolsResult:
        listing = running.list_tools(self._ctx, self._connections, _visit(asked))
        try:
            return types.ListToolsResult(tools=await _outcome(asyncio.create_task(listing)))
        except ProtemError as error:
            raise MCPError(types.INTERNAL_ERROR, error.message, {"reason": error.code}) from None

    async def _call_tool(self, asked: Asked, params: types.CallToolRequestParams) -> Answer:
        if results.declined(params):
            return results.refusal(NotRun("declined", "The user declined to open the approval."))
        call_id = _call_id(_visit(asked), asked.request_id)
        call = asyncio.create_task(self._call(asked, params, call_id))
        if call_id:
            self._calls[call_id] = call
            call.add_done_callback(lambda _: self._calls.pop(call_id, None))
        try:
            return await _outcome(call)
        except ProtemError as error:
            return results.failure(error)

    async def _call(
        self, asked: Asked, params: types.CallToolRequestParams, call_id: str | None
    ) -> Answer:
        gate, progress = Gate(self._ctx, _visit(asked)), _Progress(asked.session)
        outcome = await gate.open(call_id, progress.waiting)
        if isinstance(outcome, NotRun):
            return results.elicitation(outcome, asked.session, params) or results.refusal(outcome)
        result = await running.call_tool(
            self._ctx, self._connections, outcome, gate.arguments, progress.running
        )
        return results.relayed(result, outcome)


async def _outcome(task: asyncio.Task[T]) -> T:
    """Passes a handler's cancellation on to its task, once.

    The library cancels a handler anew at every `await`, which would let no transaction roll back
    and no outcome be recorded.
    """
    try:
        await asyncio.wait([task])
    finally:
        if not task.cancelling():
            task.cancel()
    if task.cancelled():
        raise ProtemError("cancelled", "The client cancelled the call.")
    return task.result()


def _visit(asked: Asked) -> Visit:
    assert asked.request is not None
    visit: Visit = asked.request.scope[_VISIT]
    return visit


def _call_id(visit: Visit, request_id: object) -> str | None:
    """Request ids are unique only within a session, and a session counts only with its token."""
    if visit.session is None:
        return None
    named = ascii((visit.caller.id, visit.session, request_id))
    return hashlib.sha256(named.encode()).hexdigest()
