"""The HTTP server: every surface on one port, in this process."""

import gc
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

from starlette.types import ASGIApp, Receive, Scope, Send

from protem import console
from protem.api.app import create_app
from protem.api.authz import Authz
from protem.api.gateway import Gateway
from protem.listening import closing_if_unread, listening
from protem.operations.context import Context
from protem.proxy import http, mcp


def _front(authz: ASGIApp, by_prefix: Mapping[str, ASGIApp], rest: ASGIApp) -> ASGIApp:
    """The enforcing points see a request as it came, before any router has tidied its path."""

    def route(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        path = scope["path"]
        if path == "/authz":
            return authz(scope, receive, send)
        app = next((app for prefix, app in by_prefix.items() if path.startswith(prefix)), rest)
        return closing_if_unread(app, scope, receive, send)

    return route


@asynccontextmanager
async def serving(ctx: Context) -> AsyncIterator[None]:
    settings = ctx.settings
    async with AsyncExitStack() as stack:
        app = create_app(ctx)
        console.install(app)
        by_prefix: dict[str, ASGIApp] = {
            "/authz/forward/": Gateway(ctx),
            "/proxy/": await stack.enter_async_context(http.proxy(ctx)),
            "/mcp/": await stack.enter_async_context(mcp.proxy(ctx)),
        }
        await stack.enter_async_context(
            listening(
                _front(Authz(ctx), by_prefix, app),
                settings.host,
                settings.port,
                tls=(settings.tls_cert_file, settings.tls_key_file),
                drain_seconds=settings.drain_seconds,
            )
        )
        stack.callback(ctx.changes.drain)
        # What exists by now lives as long as the process, so collections need not walk it.
        gc.freeze()
        # At Python's own threshold, calls in flight alone set off a full collection every 3 s.
        gc.set_threshold(10_000)
        yield
