"""One-time links into the console."""

from protem.api.routing import Ctx, Who, api_router, failures
from protem.domain.messages.sessions import Link, LinkRequest
from protem.operations import sessions

router = api_router("Organisation")


@router.post("/links", status_code=201, responses=failures(404, 409))
async def create_link(ctx: Ctx, caller: Who, body: LinkRequest) -> Link:
    """A link that signs a person in, once. For oneself, or for anyone by an administrator."""
    return await sessions.issue_link(ctx, caller, body)
