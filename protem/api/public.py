"""What lies outside `/v1`: the issuer's keys, the status lists, health and metrics."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPBearer

from protem.api.routing import Ctx, failures, token_of
from protem.domain.errors import Unavailable
from protem.domain.organisation import AUDIT, OPERATE
from protem.operations import gauges, identity, keyring
from protem.operations.context import require

router = APIRouter(tags=["Public"])


class _Jwt(Response):
    media_type = "application/vc+jwt"


@router.get("/.well-known/did.json", responses=failures(503))
async def did_document(ctx: Ctx) -> dict[str, Any]:
    """The issuer's DID document, with every key that it has signed with."""
    return await keyring.did_document(ctx.store)


@router.get("/status/{list}", response_class=_Jwt, responses=failures(404, 422, 503))
async def status_list(ctx: Ctx, number: Annotated[int, Path(alias="list", ge=0)]) -> Response:
    """A signed Bitstring Status List. A bit is set once its credential is revoked or used up."""
    return _Jwt(await ctx.status_lists.signed(number), headers={"Cache-Control": "no-cache"})


@router.get("/healthz")
async def health() -> dict[str, bool]:
    """Whether the process is running."""
    return {"ok": True}


@router.get("/readyz", responses=failures(503))
async def readiness(ctx: Ctx) -> dict[str, bool]:
    """Whether the store answers. Revoking needs no Temporal, so this does not ask it."""
    if ctx.changes.draining:
        raise Unavailable("draining", "This replica is shutting down. Use another.")
    await ctx.view()
    return {"ok": True}


@router.get(
    "/metrics",
    response_class=PlainTextResponse,
    dependencies=[Depends(HTTPBearer(auto_error=False))],
    responses=failures(400, 401, 403, 429, 503),
)
async def metrics(ctx: Ctx, request: Request) -> Response:
    """Prometheus metrics. Unlike the rest here it takes a token: an operator's or an auditor's."""
    caller = await identity.authenticate(ctx, token_of(request))
    require((await ctx.view()).org, caller, "lacks_operate_scope", OPERATE, AUDIT)
    headers = {"Cache-Control": "no-store"}
    return Response(await gauges.scrape(ctx), headers=headers, media_type=gauges.CONTENT_TYPE)
