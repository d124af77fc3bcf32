"""The sample's `tickets-mcp`: an ordinary MCP server, with no gate of its own but a secret."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from mcp.server.mcpserver import MCPServer
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from protem.sample.secret import demand_secret


def _tickets() -> MCPServer:
    server = MCPServer("tickets", log_level="WARNING")
    closings: dict[str, int] = {}

    @server.tool()
    async def get_ticket(id: str | int) -> dict[str, Any]:
        """Read a ticket. In the sample, every id names one."""
        times = closings.get(str(id), 0)
        return {"id": str(id), "status": "closed" if times else "open", "timesClosed": times}

    @server.tool()
    async def close_ticket(id: str | int) -> dict[str, Any]:
        """Close a ticket."""
        closings[str(id)] = closings.get(str(id), 0) + 1
        ticket: dict[str, Any] = await get_ticket(id)
        return ticket

    # The organisation file names neither of these, so no agent sees them.
    @server.tool()
    async def reopen_all_tickets() -> None:
        """Reopen every ticket."""
        closings.clear()

    @server.resource("tickets://closed")
    async def closed_tickets() -> list[str]:
        return list(closings)

    return server


@asynccontextmanager
async def app(data_dir: Path) -> AsyncIterator[ASGIApp]:
    demand = demand_secret(data_dir, "tickets-mcp")
    server = _tickets()
    tickets = server.streamable_http_app(stateless_http=True)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        await demand(Headers(scope=scope).get("authorization", ""))
        await tickets(scope, receive, send)

    async with server.session_manager.run():
        yield guarded
