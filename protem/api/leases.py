"""What the LangGraph middleware needs to pause a thread, and to continue it once."""

from typing import Annotated

from fastapi import Query, Request

from protem.api.routing import Ctx, Id, Who, api_router, failures, token_of
from protem.domain.messages.delegations import CheckResult
from protem.domain.messages.leases import (
    Claim,
    DueFilter,
    DueThreads,
    Lease,
    LeaseView,
    ServiceView,
)
from protem.operations import checks, leases

router = api_router("Agents' threads")


@router.post("/threads/lease", responses=failures(404))
async def lease_thread(ctx: Ctx, caller: Who, body: Lease) -> LeaseView:
    """Take, renew or let go of the right to run a thread, and say which of its calls wait."""
    return await leases.lease(ctx, caller, body)


@router.get("/threads/due")
async def due_threads(ctx: Ctx, caller: Who, wanted: Annotated[DueFilter, Query()]) -> DueThreads:
    """The threads that can continue and that nobody holds. With `wait`, a long poll."""
    return await leases.due(ctx, caller, wanted)


@router.post("/calls/claim")
async def claim_call(ctx: Ctx, request: Request, body: Claim) -> CheckResult:
    """A check that allows a call id once. It leaves the use for a gateway to spend."""
    return await checks.check(ctx, token_of(request), body, body.call_id)


@router.get("/services/{id}")
async def get_service(ctx: Ctx, caller: Who, id: Id) -> ServiceView:
    """Where a service on the agent's allowlist is enforced."""
    return await leases.service(ctx, caller, id)
