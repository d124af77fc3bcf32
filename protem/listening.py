"""Serving an ASGI application from this process."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from granian.constants import HTTPModes, Interfaces
from granian.http import HTTP1Settings
from granian.log import LogLevels
from granian.server.embed.asyncio import Server
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Long polls, holds and live pages each keep a request open, and must not crowd out `/authz`.
_MOST_OPEN_REQUESTS = 65_536
_LONGEST_HEAD_BYTES = 128 * 1024


@asynccontextmanager
async def listening(
    app: ASGIApp,
    host: str,
    port: int,
    *,
    tls: tuple[Path | None, Path | None] = (None, None),
    drain_seconds: float = 1,
) -> AsyncIterator[None]:
    """Serve `app` on this event loop. Granian's own CLI would leave a worker behind if killed."""
    server = Server(
        app,
        address=host,
        port=port,
        interface=Interfaces.ASGINL,
        http=HTTPModes.http1,
        http1_settings=HTTP1Settings(max_buffer_size=_LONGEST_HEAD_BYTES),
        websockets=False,
        backlog=4096,
        backpressure=_MOST_OPEN_REQUESTS,
        ssl_cert=tls[0],
        ssl_key=tls[1],
        log_level=LogLevels.error,
        log_dictconfig={"handlers": {}, "loggers": {"_granian": {"propagate": True}}},
    )
    running = asyncio.create_task(server.serve())
    await asyncio.wait([running], timeout=0.01)
    if running.done():
        running.result()
    try:
        yield
    finally:
        server.stop()  # type: ignore[no-untyped-call]
        await asyncio.wait([running], timeout=drain_seconds)


async def closing_if_unread(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Say `Connection: close` in an answer that comes before the request's body was read.

    Granian may close such a connection unannounced, under the client's next request.
    """
    unread = any(
        name == b"transfer-encoding" or (name == b"content-length" and value != b"0")
        for name, value in scope["headers"]
    )

    async def reading() -> Message:
        nonlocal unread
        message = await receive()
        unread = unread and message.get("more_body", False)
        return message

    async def answering(message: Message) -> None:
        if unread and message["type"] == "http.response.start":
            message = {**message, "headers": [*message["headers"], (b"connection", b"close")]}
        await send(message)

    await app(scope, reading, answering)
