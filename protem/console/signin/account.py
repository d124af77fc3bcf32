"""A person's own page: how they signed in, what they hold, and their API tokens."""

from fastapi import APIRouter, Request, Response

from protem.api.routing import Ctx, Id
from protem.console.rendering import redirect, render
from protem.console.signin.session import Session, SignedIn
from protem.domain.errors import Invalid
from protem.domain.messages.identity import TokenFilter
from protem.domain.text import CONTROL
from protem.operations import identity, sessions
from protem.operations.context import Context
from protem.settings import DAY

_LIFETIMES = {"1 day": DAY, "7 days": 7 * DAY, "30 days": 30 * DAY}
_NEWEST = 1000

router = APIRouter()


async def _page(
    request: Request, ctx: Context, session: SignedIn, new_token: str | None = None
) -> Response:
    view, caller = await ctx.view(), session.caller
    issued, _ = await identity.list_tokens(
        ctx, caller, TokenFilter(name=caller.name, limit=_NEWEST)
    )
    return render(
        request,
        "signin/account.html",
        person=view.org.people.get(caller.name),
        tokens=[token for token in issued if token.is_valid("api", view.now)],
        lifetimes=_LIFETIMES,
        new_token=new_token,
        oidc=bool(ctx.settings.oidc_issuer),
        url=ctx.settings.url,
    )


@router.get("/account")
async def show_account(request: Request, ctx: Ctx, session: Session) -> Response:
    return await _page(request, ctx, session)


@router.post("/account/tokens")
async def issue_own_token(request: Request, ctx: Ctx, session: Session) -> Response:
    label = session.form.get("label", "").strip()
    seconds = _LIFETIMES.get(session.form.get("lifetime", ""))
    if not label or CONTROL.search(label) or seconds is None:
        raise Invalid("invalid_request", "Say what the token is for, and choose how long it lasts.")
    secret = await sessions.issue_own_token(ctx, session.caller, label, seconds)
    return await _page(request, ctx, session, secret)


@router.post("/account/tokens/{id}/revoke")
async def revoke_own_token(ctx: Ctx, session: Session, id: Id) -> Response:
    await identity.revoke_token(ctx, session.caller, id)
    return redirect("/account")
