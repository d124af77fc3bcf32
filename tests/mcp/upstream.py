"""An MCP server that tells what it was sent: `upstream.py` on stdio, `upstream.py PORT` on HTTP."""

import asyncio
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.exceptions import MCPError

server = MCPServer("witness", log_level="WARNING")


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
        Path(marker).write_text("started")
        await ctx.report_progress(0, 10, "lingering")
        await asyncio.Future()
    finally:
        Path(marker).write_text("stopped")


@server.tool()
async def hang(marker: str) -> str:
    """Heeds neither a cancellation, nor a closed input, nor SIGTERM."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    Path(marker).write_text(str(os.getpid()))
    time.sleep(200)  # noqa: ASYNC251


@server.tool()
async def complain(ctx: Context) -> str:
    raise MCPError(-32000, f"bad key {ctx.request_context.request.headers['x-api-key']}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run()
