"""Watching over a call that was allowed and is still running."""

import asyncio
from contextlib import suppress

from protem.domain.access import admit
from protem.domain.errors import Unavailable
from protem.operations.context import Context
from protem.operations.decisions import Decision
from protem.store import delegations, tokens

# Most calls are over before the first look, and so cost no read.
_FIRST_LOOK_SECONDS = 0.1
# A grant's changes wake the watch. An outage, a suspension or a token's end is found by looking.
_LOOK_SECONDS = 1


async def until_cut(ctx: Context, decision: Decision) -> str:
    """Returns, with the reason, when the call may no longer run or that cannot be known."""
    await asyncio.sleep(_FIRST_LOOK_SECONDS)
    grant = decision.verdict.grant
    try:
        async with asyncio.timeout(None) as expiry:
            with ctx.changes.watch(grant.id if grant else "") as changed:
                while True:
                    changed.clear()
                    if reason := await _look(ctx, decision, expiry):
                        return reason
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_LOOK_SECONDS):
                            await changed.wait()
    except TimeoutError:
        return "expired"
    except Unavailable as error:
        return error.code


async def _look(ctx: Context, decision: Decision, expiry: asyncio.Timeout) -> str | None:
    caller, grant = decision.caller, decision.verdict.grant
    d = await delegations.get(ctx.store, grant.id) if grant else None
    view = await ctx.view()
    if d and d.due_at <= view.now:
        return "expired" if d.due_at == d.not_after else "revoked"
    if d:
        expiry.reschedule(asyncio.get_running_loop().time() + (d.due_at - view.now) / 1000)
    token = await tokens.get(ctx.store, caller.id)
    if token is None or not token.is_valid("api", view.now):
        return "unauthenticated"
    seen = admit(view.org, caller.name, decision.seen.call)
    return seen.refusal or ("no_delegation" if seen.needs_grant and not d else None)
