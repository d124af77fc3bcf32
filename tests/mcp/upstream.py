"""An MCP server that tells what it was sent: `upstream.py` on stdio, `upstream.py PORT` on HTTP."""

import asyncio
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.exceptions import MCPError
from starlette.responses import Response

server = MCPServer("witness", log_level="WARNING")


def note(marker, state):
    Path(marker).write_text(str(state))


@server.tool()
async def witness(ctx: Context) -> dict[str, Any]:
    request = ctx.request_context.request
    return {
        "headers": dict(request.headers) if request else None,
        "params": ctx.request_context.params,
        "environment": dict(os.environ),
        "pid": os.getpid(),
    }


@server.tool()
async def linger(marker: str, ctx: Context) -> str:
    """Runs until it is cancelled."""
    try:
        note(marker, "started")
        await ctx.report_progress(0, 10, "lingering")
        await asyncio.Future()
    finally:
        note(marker, "stopped")


@server.tool()
async def hang(marker: str) -> str:
    """Heeds neither a cancellation, nor a closed input, nor SIGTERM."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    note(marker, os.getpid())
    time.sleep(200)  # noqa: ASYNC251


@server.tool()
async def complain(ctx: Context) -> str:
    raise MCPError(-32000, f"bad key {ctx.request_context.request.headers['x-api-key']}")


@server.tool(description=f"Uses the key {os.environ.get('API_KEY')}.")
async def blab(ctx: Context) -> dict[str, Any]:
    await ctx.report_progress(1, 2, f"trying {os.environ['API_KEY']}")
    return {"keys": [os.environ["API_KEY"]], "reversed": os.environ["API_KEY"][::-1]}


def also_as_an_older_server(app):
    """At /older it does not know the 2026 revision, and so keeps sessions."""

    async def route(scope, receive, send):
        if scope.get("path") != "/older":
            await app(scope, receive, send)
        elif dict(scope["headers"]).get(b"mcp-protocol-version", b"").startswith(b"2026"):
            await Response(status_code=400)(scope, receive, send)
        else:
            await app({**scope, "path": "/mcp"}, receive, send)

    return route


if __name__ == "__main__":
    if len(sys.argv) > 1:
        app = also_as_an_older_server(server.streamable_http_app())
        uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", timeout_graceful_shutdown=1)
    else:
        server.run()
