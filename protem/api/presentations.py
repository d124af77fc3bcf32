"""The endpoint that a resource gate asks."""

from fastapi import Request, Response

from protem.api import authz
from protem.api.errors import error_body
from protem.api.routing import Ctx, Who, api_router, token_of
from protem.domain.messages.presentations import Admission, Presentation
from protem.operations import presentations

router = api_router("Presentations")


@router.post("/presentations/verify", response_model=Admission)
async def verify_presentation(
    ctx: Ctx, caller: Who, request: Request, body: Presentation
) -> Response:
    """Verify an agent's answer to a gate's challenge, spend a use, and record it. For services.

    Only an allow is a 200. A refusal has the status and headers that `/authz` would give it.
    """
    decision, outcome = await presentations.verify(ctx, caller, token_of(request), body)
    status, headers, _ = authz.answer(decision)
    if isinstance(outcome, Admission):
        content = outcome.model_dump_json(by_alias=True).encode()
    else:
        content = error_body(decision.verdict.reason or "", outcome)
    response = Response(content, status, media_type="application/json")
    response.raw_headers += (pair for pair in headers if pair[0] != b"content-type")
    return response
