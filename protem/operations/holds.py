"""Reading and answering the requests that the proxy holds."""

import asyncio

from protem.domain.delegation import Delegation
from protem.domain.errors import NotFound
from protem.domain.messages.delegations import Approval, Denial
from protem.domain.messages.egress import HoldFilter, HoldView
from protem.operations import delegations, votes
from protem.operations.context import Caller, Context
from protem.store import holds

_PREVIEW = range(16 * 1024)
_PAGE_BYTES = 2 * 1024 * 1024


async def view(ctx: Context, d: Delegation, body: range = _PREVIEW) -> HoldView:
    """A hold with its request, and that stretch of its body. It checks no permission."""
    held, size = await holds.request(ctx.store, d.ordinal, body)
    return HoldView.of_hold(d, held, size, ctx.settings.url)


async def get(ctx: Context, caller: Caller, id: str) -> HoldView:
    return await view(ctx, _only_a_hold(await delegations.get(ctx, caller, id)), holds.WHOLE)


async def page(
    ctx: Context, caller: Caller, wanted: HoldFilter
) -> tuple[list[HoldView], int | None]:
    """As `delegations.page`, but a page of large requests ends early."""
    found, cursor = await delegations.page(ctx, caller, wanted)
    views: list[HoldView] = []
    room = _PAGE_BYTES
    for d in found:
        if room <= 0:
            return views, found[len(views) - 1].ordinal
        views.append(await view(ctx, d))
        room -= len(views[-1].model_dump_json())
        # SQLite is read on the event loop, and decisions must not wait for a whole page.
        await asyncio.sleep(0)
    return views, cursor


async def approve(ctx: Context, caller: Caller, id: str, body: Approval) -> Delegation:
    _only_a_hold((await delegations.current(ctx, id))[0])
    return await votes.approve(ctx, caller, id, body)


async def deny(ctx: Context, caller: Caller, id: str, body: Denial) -> Delegation:
    _only_a_hold((await delegations.current(ctx, id))[0])
    return await votes.deny(ctx, caller, id, body)


def _only_a_hold(d: Delegation) -> Delegation:
    if d.kind != "hold":
        raise NotFound("not_found", f"{d.id} is not a held request. Look under /v1/delegations.")
    return d
