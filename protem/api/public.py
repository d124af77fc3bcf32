"""What needs no token: the issuer's keys, the status lists, and health."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Response

from protem.api.routing import Ctx, failures
from protem.domain.errors import Unavailable
from protem.operations import keyring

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
