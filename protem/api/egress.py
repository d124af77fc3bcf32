"""The queue of requests that the proxy holds."""

from typing import Annotated

from fastapi import Query, Response

from protem.api.routing import Ctx, Id, Who, api_router, failures
from protem.domain.messages import Page
from protem.domain.messages.delegations import Approval, Denial
from protem.domain.messages.egress import HoldFilter, HoldView
from protem.operations import holds

router = api_router("Egress")


@router.get("/egress/requests")
async def list_holds(
    ctx: Ctx, caller: Who, wanted: Annotated[HoldFilter, Query()]
) -> Page[HoldView]:
    """Held requests, past ones too. Those with `status=pending` have a caller waiting."""
    return Page[HoldView].of(*await holds.page(ctx, caller, wanted))


@router.get("/egress/requests/{id}", responses=failures(404))
async def get_hold(ctx: Ctx, caller: Who, id: Id) -> HoldView:
    """One held request, with its whole body."""
    return await holds.get(ctx, caller, id)


@router.post(
    "/egress/requests/{id}/approve",
    responses=failures(404, 409)
    | {202: {"model": HoldView, "description": "Recorded, and not released within 5 s."}},
)
async def approve_hold(
    ctx: Ctx, caller: Who, id: Id, response: Response, body: Approval | None = None
) -> HoldView:
    """Vote for a held request. Once enough people have, it is sent, once."""
    d = await holds.approve(ctx, caller, id, body or Approval())
    if d.status == "pending" and d.has_quorum:
        response.status_code = 202
    return await holds.view(ctx, d)


@router.post("/egress/requests/{id}/deny", responses=failures(404, 409))
async def deny_hold(ctx: Ctx, caller: Who, id: Id, body: Denial | None = None) -> HoldView:
    """Refuse a held request. Its caller gets 403, with the reason."""
    return await holds.view(ctx, await holds.deny(ctx, caller, id, body or Denial()))
