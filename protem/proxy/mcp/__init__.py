"""`/mcp/{service}`: approval in front of an MCP server.

`door` authenticates and reads each request, `server` speaks the protocol, `gate` decides and
holds, and `running` makes the allowed call over one of `connections`.
"""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from starlette.types import ASGIApp

from protem.operations.context import Context
from protem.proxy.mcp.door import Door


@asynccontextmanager
async def proxy(ctx: Context) -> AsyncIterator[ASGIApp]:
    async with aclosing(Door(ctx)) as door:
        yield door
