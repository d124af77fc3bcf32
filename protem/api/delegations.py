"""Asking for, reading, deciding on and ending delegations."""

from typing import Annotated

from fastapi import Query, Request, Response

from protem.api.routing import Ctx, Id, Who, api_router, failures, token_of
from protem.domain.delegation import Delegation
from protem.domain.messages import Page
from protem.domain.messages.delegations import (
    Approval,
    Cascade,
    CascadeResult,
    Check,
    CheckResult,
    CredentialView,
    DelegationFilter,
    DelegationRequest,
    DelegationView,
    Denial,
    Receipt,
    Revocation,
)
from protem.operations import checks, delegations, requests, revocation, votes
from protem.operations.context import Context

router = api_router("Delegations")


def view(ctx: Context, d: Delegation) -> DelegationView:
    return DelegationView.of(d, ctx.settings.url)


@router.post(
    "/delegations/request",
    status_code=201,
    responses={
        200: {
            "model": DelegationView,
            "description": "An identical request is pending, or this `idempotencyKey` is known.",
        }
    },
)
async def request_delegation(
    ctx: Ctx, caller: Who, body: DelegationRequest, response: Response
) -> DelegationView:
    """Ask for a grant. An agent asks for itself, and a broker for the agents that it serves."""
    d, is_new = await requests.request(ctx, caller, body)
    response.status_code = 201 if is_new else 200
    return view(ctx, d)


@router.get("/delegations")
async def list_delegations(
    ctx: Ctx, caller: Who, wanted: Annotated[DelegationFilter, Query()]
) -> Page[DelegationView]:
    """An agent sees its own, a person what they own or may approve, operators and auditors all."""
    items, cursor = await delegations.page(ctx, caller, wanted)
    return Page[DelegationView].of([view(ctx, d) for d in items], cursor)


@router.get("/delegations/check")
async def check(ctx: Ctx, request: Request, call: Annotated[Check, Query()]) -> CheckResult:
    """Whether a live grant covers a call. It is recorded, and spends no use."""
    return await checks.check(ctx, token_of(request), call)


@router.get("/delegations/{id}", responses=failures(404))
async def get_delegation(
    ctx: Ctx,
    caller: Who,
    id: Id,
    wait: Annotated[float, Query(ge=0, le=60, description="Seconds to block while pending.")] = 0,
) -> DelegationView:
    """One delegation. With `wait`, the answer comes the moment that it is decided."""
    return view(ctx, await delegations.get(ctx, caller, id, wait))


@router.post(
    "/delegations/{id}/approve",
    responses=failures(404, 409)
    | {202: {"model": DelegationView, "description": "Recorded, and not minted within 5 s."}},
)
async def approve(
    ctx: Ctx, caller: Who, id: Id, response: Response, body: Approval | None = None
) -> DelegationView:
    """Vote for a request, or for less. It stays pending until enough people have."""
    d = await votes.approve(ctx, caller, id, body or Approval())
    if d.status == "pending" and d.has_quorum:
        response.status_code = 202
    return view(ctx, d)


@router.post("/delegations/{id}/deny", responses=failures(404, 409))
async def deny(ctx: Ctx, caller: Who, id: Id, body: Denial | None = None) -> DelegationView:
    """End a pending request. One denial is enough."""
    return view(ctx, await votes.deny(ctx, caller, id, body or Denial()))


@router.get("/delegations/{id}/vc", responses=failures(404, 409))
async def get_credential(ctx: Ctx, caller: Who, id: Id) -> CredentialView:
    """The signed form of a live grant, for its holder or their broker."""
    return CredentialView(vc=await delegations.credential(ctx, caller, id))


@router.post("/revoke", responses=failures(404))
async def revoke(ctx: Ctx, caller: Who, body: Revocation) -> Receipt:
    """End a grant or withdraw a request. Once this answers, no replica allows. Safe to repeat."""
    return Receipt.of(await revocation.revoke(ctx, caller, body))


@router.post("/revocation/cascade")
async def cascade(ctx: Ctx, caller: Who, body: Cascade) -> CascadeResult:
    """End many at once. For operators, and for an agent's own delegations in a task."""
    return CascadeResult(revoked=await revocation.cascade(ctx, caller, body))
