"""`PROTEM_METRICS_PORT`: the metrics without a token, which is all that a worker serves."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from protem.domain.errors import Unavailable
from protem.listening import listening
from protem.local.ports import is_free
from protem.operations import gauges
from protem.operations.context import Context


@asynccontextmanager
async def exposed(ctx: Context) -> AsyncIterator[None]:
    host, port = ctx.settings.metrics_host, ctx.settings.metrics_port
    if port is None:
        yield
        return
    if not is_free(port, host):
        raise Unavailable(
            "port_in_use",
            f"Protem cannot serve metrics on port {port} of {host}. "
            "Give each process on a machine a PROTEM_METRICS_PORT of its own.",
        )

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == "/metrics":
            response = Response(await gauges.scrape(ctx), media_type=gauges.CONTENT_TYPE)
        else:
            response = Response("Only /metrics is here.\n", 404, media_type="text/plain")
        await response(scope, receive, send)

    async with listening(app, host, port):
        yield
