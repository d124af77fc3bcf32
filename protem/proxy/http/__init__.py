"""The egress proxy, `/proxy/{service}/{path}`. It is bare ASGI, so it sees a path as it came."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from starlette.types import ASGIApp, Receive, Scope, Send

from protem.api.authz import CallHeaders
from protem.api.errors import error_response
from protem.domain.errors import ProtemError
from protem.operations.context import Context
from protem.operations.holding import Holder
from protem.proxy.http.connection import Room
from protem.proxy.http.forwarding import Forwarding, new_transport
from protem.proxy.http.gate import Passage
from protem.proxy.http.request import read


@asynccontextmanager
async def proxy(ctx: Context) -> AsyncIterator[ASGIApp]:
    names, holder = CallHeaders(ctx.settings), Holder(ctx)
    room = Room(ctx.settings.max_held_total_bytes)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        passage = None
        try:
            request = read(scope, receive, names)
            with closing(request.connection):
                passage = Passage(ctx, holder, room, request)
                await Forwarding(ctx, transport, request, await passage.allow()).run(send)
        except ProtemError as error:
            headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
            headers |= passage.headers if passage else {}
            # With a 502 or 504 the call was allowed, so there is no denial to give a reason for.
            if error.status not in (502, 504):
                headers["X-Palonexus-Deny-Reason"] = error.code
            await error_response(error, headers)(scope, receive, send)

    async with new_transport() as transport, holder.running():
        yield app
