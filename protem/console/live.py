"""`/live`: tells open pages when to fetch themselves again. It carries no one's data."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress

from fastapi import APIRouter
from fastapi.sse import EventSourceResponse, format_sse_event

from protem.api.routing import Ctx
from protem.console.rendering import SECURITY_HEADERS
from protem.console.signin import Session, SignedIn, still_signed_in
from protem.domain.errors import Unavailable
from protem.operations.context import Context

router = APIRouter()

# `stream.js` takes a longer silence for a lost connection.
_BEAT_SECONDS = 5
# Changes that come closer together than this cost a page one fetch between them.
_COALESCE_SECONDS = 0.4


@router.get("/live")
async def live(ctx: Ctx, session: Session) -> EventSourceResponse:
    headers = SECURITY_HEADERS | {"X-Accel-Buffering": "no"}
    return EventSourceResponse(_events(ctx, session), headers=headers)


async def _events(ctx: Context, session: SignedIn) -> AsyncIterator[bytes]:
    """The ledger's length and the clock: at each change, and as a heartbeat."""
    with ctx.changes.watch() as changed, suppress(Unavailable):
        while not ctx.changes.draining and await still_signed_in(ctx, session):
            changed.clear()
            view = await ctx.view()
            yield format_sse_event(data_str=json.dumps({"seq": view.seq, "now": view.now}))
            await asyncio.sleep(_COALESCE_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(_BEAT_SECONDS):
                    await changed.wait()
