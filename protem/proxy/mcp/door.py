"""What every request passes before the MCP library sees it. This needs no extra."""

import asyncio
import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from protem.api.authz import CallHeaders
from protem.api.errors import error_response
from protem.domain.errors import ProtemError
from protem.operations.context import Context
from protem.proxy.mcp.visit import read_visit

if TYPE_CHECKING:
    from protem.proxy.mcp.server import Front

log = logging.getLogger(__name__)

_SERVER_ERROR = -32000


class MissingExtra(ProtemError):
    """Protem was installed without its MCP support."""

    status = 501


class Door:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._read = CallHeaders(ctx.settings)
        self._serving: asyncio.Task[None] | None = None
        self._ready: asyncio.Future[Front] = asyncio.Future()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            visit = await read_visit(self._ctx, self._read, Request(scope, receive))
            # A tool call is refused by the decider, which puts the refusal in the ledger.
            if visit.method != "tools/call":
                visit.reach((await self._ctx.view()).org)
            self._serving = self._serving or asyncio.create_task(self._serve())
            either: list[asyncio.Future[Any]] = [self._ready, self._serving]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if self._serving.done():
                raise MissingExtra(
                    "mcp_not_installed",
                    "This Protem cannot serve MCP. An administrator can run "
                    "`pip install 'protem[mcp]'` and restart it.",
                )
            await self._ready.result().handle(visit, scope, receive, send)
        except ProtemError as error:
            await _refusal(error)(scope, receive, send)

    async def _serve(self) -> None:
        try:
            # The library takes seconds to load, and `/authz` shares this event loop.
            server = await asyncio.to_thread(import_module, "protem.proxy.mcp.server")
        except ImportError as error:
            log.error("/mcp needs `pip install 'protem[mcp]'`: %s", error)
            return
        async with server.Front(self._ctx).running() as front:
            self._ready.set_result(front)
            await asyncio.Future()

    async def aclose(self) -> None:
        if self._serving:
            self._serving.cancel()
            await asyncio.wait([self._serving])


def _refusal(error: ProtemError) -> Response:
    """In JSON-RPC's form, since an MCP client shows its user no other."""
    headers = error_response(error, {"X-Palonexus-Deny-Reason": error.code}).headers
    del headers["content-length"]
    problem = {"code": _SERVER_ERROR, "message": error.message, "data": {"reason": error.code}}
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": problem}, error.status, headers)
