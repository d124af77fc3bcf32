"""Reading delegations, and waiting for them."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy import ColumnElement

from protem.domain import authority, lifecycle
from protem.domain.delegation import Delegation
from protem.domain.errors import Conflict, Forbidden
from protem.domain.messages.delegations import DelegationFilter
from protem.domain.organisation import Organisation
from protem.operations.change import no_such_delegation
from protem.operations.context import Caller, Context, View
from protem.store import delegations, issuer, progress

# A list gives up its turn after this many reads that its viewer could mostly not see.
_MOST_READS = 20


async def current(ctx: Context, id: str) -> tuple[Delegation, View]:
    """Whoever asks. An expiry is recorded before it is shown, so that it is final once seen."""
    d, view = await delegations.get(ctx.store, id), await ctx.view()
    if d is None:
        raise no_such_delegation()
    if lifecycle.is_due(d, view.now):
        async with ctx.change() as change:
            d = await change.load(id)
    return d, view


async def get(ctx: Context, caller: Caller, id: str, wait_seconds: float = 0) -> Delegation:
    """With `wait_seconds`, it returns as soon as the delegation is no longer pending."""
    d, view = await current(ctx, id)
    if wait_seconds and d.status == "pending" and authority.may_see(view.org, caller.name, d):
        d = await wait_until(ctx, id, lambda d: d.status != "pending", wait_seconds)
        view = await ctx.view()
    if not authority.may_see(view.org, caller.name, d):
        raise no_such_delegation()
    return d


async def wait_until(
    ctx: Context, id: str, done: Callable[[Delegation], bool], seconds: float
) -> Delegation:
    """The delegation once it is `done`, the time is up, or this process is shutting down."""
    give_up = time.monotonic() + seconds
    with ctx.changes.watch(id) as changed:
        while True:
            changed.clear()
            d, view = await current(ctx, id)
            left = give_up - time.monotonic()
            if done(d) or left <= 0 or ctx.changes.draining:
                return d
            if d.is_open:
                left = min(left, max(d.due_at - view.now, 1) / 1000)
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await changed.wait()


async def record_expiries(ctx: Context, now: int) -> None:
    while ids := await progress.overdue(ctx.store, now, limit=200):
        async with ctx.change() as change:
            for d in await delegations.get_many(change.db, ids):
                await change.expire_if_due(d)
        now = min(now, change.now)
        await asyncio.sleep(0)


def within_sight(org: Organisation, name: str) -> ColumnElement[bool] | None:
    """A condition that rules out most of what `name` may not see. `may_see` has the last word."""
    if org.sees_all(name):
        return None
    return delegations.concerning(
        [agent for agent in org.agents if org.may_ask_about(name, agent, None)],
        name,
        [action for _, action in authority.approvable_actions(org, name)],
    )


async def page(
    ctx: Context, caller: Caller, wanted: DelegationFilter
) -> tuple[list[Delegation], int | None]:
    """Those that the caller may see, newest first, and the cursor of the next page."""
    view = await ctx.view()
    org, name = view.org, caller.name
    await record_expiries(ctx, view.now)
    within = within_sight(org, name)
    if wanted.action:
        wanted = wanted.model_copy(update={"action": org.action_name(wanted.action)})
    items: list[Delegation] = []
    before = wanted.cursor
    for _ in range(_MOST_READS):
        found = await delegations.page(ctx.store, wanted, within, before)
        items += [d for d in found if authority.may_see(org, name, d)]
        if len(items) > wanted.limit:
            return items[: wanted.limit], items[wanted.limit - 1].ordinal
        if len(found) <= wanted.limit:
            return items, None
        before = found[-1].ordinal
    return items, before


async def credential(ctx: Context, caller: Caller, id: str) -> str:
    d = await get(ctx, caller, id)
    if not (await ctx.view()).org.speaks_for(caller.name, d.actor):
        raise Forbidden("not_holder", f"Only {d.actor} or its broker may fetch the credential.")
    vc = await issuer.credential(ctx.store, d.ordinal)
    if d.status != "approved" or vc is None:
        raise Conflict("not_live", f"{d.id} is {d.status}, so it has no credential to use.")
    return vc
