"""Searching, exporting and verifying the ledger, and a delegation's evidence."""

from collections.abc import Coroutine
from typing import Annotated, Any, NoReturn

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse

from protem.api.routing import Ctx, Id, Who, api_router, failures
from protem.domain.errors import Malformed
from protem.domain.messages.audit import (
    AuditExport,
    AuditPage,
    AuditSearch,
    Evidence,
    SavedCheckpoint,
    SignedCheckpoint,
    Verification,
)
from protem.operations import audit, evidence
from protem.operations.racing import first_of

router = api_router("Audit")


@router.get("/audit")
async def search_ledger(
    ctx: Ctx, caller: Who, wanted: Annotated[AuditSearch, Query()]
) -> AuditPage:
    """An agent sees its own, a person what they own or may approve, operators and auditors all."""
    return await audit.search(ctx, caller, wanted)


@router.get("/audit/verify", responses=failures(409))
async def verify_ledger(ctx: Ctx, caller: Who, request: Request) -> Verification:
    """Read the whole ledger, and name the first record that does not verify."""
    return await while_connected(request, audit.verify(ctx, caller))


@router.post("/audit/verify", responses=failures(409))
async def verify_against_checkpoint(
    ctx: Ctx, caller: Who, request: Request, body: SavedCheckpoint
) -> Verification:
    """The same, and also that nothing up to a saved checkpoint was rewritten or cut off."""
    return await while_connected(request, audit.verify(ctx, caller, body.checkpoint))


async def while_connected(
    request: Request, verifying: Coroutine[Any, Any, Verification]
) -> Verification:
    """A large ledger takes minutes, and each retry after a timeout would add another reader."""

    async def hang_up() -> NoReturn:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        raise Malformed("caller_gone", "The connection closed first. Wait longer for the answer.")

    return await first_of(verifying, hang_up())


@router.get("/audit/checkpoint")
async def get_checkpoint(ctx: Ctx, caller: Who) -> SignedCheckpoint:
    """The ledger's size and head, signed. For operators and auditors."""
    return await audit.checkpoint(ctx, caller)


@router.get(
    "/audit/export",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/jsonl": {}, "text/csv": {}}}},
)
async def export_ledger(ctx: Ctx, caller: Who, wanted: Annotated[AuditExport, Query()]) -> Response:
    """Records, oldest first, streamed. An export that lacks its closing line is incomplete."""
    return download(await audit.export(ctx, caller, wanted, wanted.format))


def download(export: audit.Export) -> Response:
    headers = {
        "Content-Disposition": f'attachment; filename="{export.file_name}"',
        "X-Protem-Audit-Seq": str(export.last_seq),
    }
    return StreamingResponse(export.chunks, media_type=export.media_type, headers=headers)


@router.get("/delegations/{id}/evidence", response_model=Evidence, responses=failures(404, 409))
async def get_evidence(ctx: Ctx, caller: Who, id: Id) -> Response:
    """Its request, votes, credential, uses and end, signed. It verifies offline."""
    return Response(await evidence.evidence(ctx, caller, id), media_type="application/json")
