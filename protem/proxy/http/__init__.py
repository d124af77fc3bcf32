"""The http proxy."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.responses import Response
from starlette.types import ASGIApp

from protem.operations.context import Context


@asynccontextmanager
async def proxy(ctx: Context) -> AsyncIterator[ASGIApp]:
    yield Response(status_code=501)
