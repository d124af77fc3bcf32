"""Console sessions and the one-time links that open them. Both are tokens with a purpose."""

from protem.domain.errors import Conflict, Forbidden, Invalid, Unauthenticated
from protem.domain.messages.sessions import HOME, Link, LinkRequest
from protem.domain.organisation import ADMIN, PROTEM, Organisation
from protem.domain.text import person_name, to_datetime, visible
from protem.operations.change import Change
from protem.operations.context import Caller, Context, refuse_suspended, require
from protem.operations.identity import (
    authenticate,
    end_token,
    known_name,
    mint_token,
    valid_token,
    voucher,
)
from protem.operations.limits import check_lengths
from protem.settings import DAY
from protem.store import tokens
from protem.store.database import Reader
from protem.store.tokens import Purpose, Token

LINK_PATH = "/signin/link"
LINK_SECONDS = 3600

Opened = tuple[Token, str]
"""A session, and the secret for its cookie."""


async def resume(ctx: Context, secret: str) -> Caller:
    session = await authenticate(ctx, secret.encode(), "session")
    if not await is_live(ctx, session):
        raise Unauthenticated("unauthenticated", "Sign in again.")
    return session


async def is_live(ctx: Context, session: Caller) -> bool:
    """It does not count against the rate limit, so an open stream may ask often."""
    # Turning OIDC on ends the sessions that were opened without it.
    if ctx.settings.oidc_issuer and session.issued_by != session.name:
        return False
    view = await ctx.view()
    return await _stands(ctx.store, session, view.org, view.now)


async def _stands(db: Reader, token: Token, org: Organisation, now: int) -> bool:
    """Read afresh, with the token behind it, which may be an administrator's who has since left."""
    chain: list[tuple[str | None, Purpose]] = [(token.id, token.purpose), (token.parent_id, "api")]
    for id, purpose in chain:
        if id is not None:
            stored = await tokens.get(db, id)
            if stored is None or not stored.is_valid(purpose, now) or stored.name in org.suspended:
                return False
    return True


async def open_with_token(ctx: Context, secret: str) -> Opened:
    _refuse_under_oidc(ctx)
    try:
        token = await authenticate(ctx, secret.strip().encode())
    except Unauthenticated:
        raise Unauthenticated(
            "unauthenticated",
            "That token is unknown, expired or revoked. Ask an administrator for a new one.",
        ) from None
    async with ctx.change(token) as change:
        return await _open(ctx, change, token.name, token.issued_by, token)


async def open_with_oidc(ctx: Context, verified_name: str) -> Opened:
    """The only way to a token that a person vouches for themselves, and so can approve with."""
    name = person_name(verified_name)
    async with ctx.change() as change:
        if name not in change.org.people:
            raise Forbidden(
                "unknown_person",
                f"{visible(name)} is not in Protem's organisation file. "
                "Ask an administrator to add you.",
            )
        return await _open(ctx, change, name, name, None)


async def _open(
    ctx: Context, change: Change, name: str, issued_by: str, parent: Token | None
) -> Opened:
    _require_person(change.org, name)
    return await mint_token(
        change,
        name,
        issued_by=issued_by,
        seconds=_within(parent, change.now, ctx.settings.session_seconds),
        purpose="session",
        parent_id=parent.id if parent else None,
        by=name,
    )


async def close(ctx: Context, secret: str) -> None:
    """Safe to repeat, and open to someone who is suspended."""
    session = await valid_token(ctx, secret.encode(), "session", (await ctx.view()).now)
    if session is not None:
        async with ctx.change() as change:
            await end_token(change, session, session.name)


async def issue_link(ctx: Context, caller: Caller | None, body: LinkRequest) -> Link:
    """For oneself, or by an administrator. Without a caller it is by whoever runs Protem."""
    _refuse_under_oidc(ctx)
    check_lengths(ctx.settings, {"name": body.name})
    seconds = body.ttl_seconds or LINK_SECONDS
    if seconds > DAY:
        raise Invalid("ttl_too_long", f"A link's ttlSeconds may be {DAY} at most.")
    async with ctx.change(caller) as change:
        if caller and person_name(body.name) != caller.name:
            require(change.org, caller, "lacks_admin_scope", ADMIN)
        name = known_name(change.org, body.name)
        _require_person(change.org, name)
        link, secret = await mint_token(
            change,
            name,
            issued_by=voucher(caller, name) if caller else PROTEM,
            seconds=_within(caller, change.now, seconds),
            purpose="link",
            label=body.next,
            parent_id=caller.id if caller else None,
            by=caller.name if caller else PROTEM,
        )
    url = f"{ctx.settings.url}{LINK_PATH}/{secret}"
    return Link(id=link.id, name=name, url=url, expires_at=to_datetime(link.expires_at))


async def find_link(ctx: Context, secret: str) -> Token:
    """The link, if it can still be used. Looking spends nothing."""
    _refuse_under_oidc(ctx)
    link = await valid_token(ctx, secret.encode(), "link", (await ctx.view()).now)
    if link is None:
        raise _dead_link()
    return link


async def open_with_link(ctx: Context, secret: str) -> tuple[Opened, str]:
    """The session, and the page to land on. The session ends with the token that made the link."""
    link = await find_link(ctx, secret)
    async with ctx.change() as change:
        # Read again under the lock, so that of two replicas only one spends it.
        if not await _stands(change.db, link, change.org, change.now):
            raise _dead_link()
        parent = await tokens.get(change.db, link.parent_id) if link.parent_id else None
        await end_token(change, link, link.name)
        return await _open(ctx, change, link.name, link.issued_by, parent), link.label or HOME


async def issue_own_token(ctx: Context, session: Caller, label: str, seconds: int) -> str:
    """An API token that can approve, as the OIDC sign-in behind it can."""
    if not ctx.settings.oidc_issuer or session.issued_by != session.name:
        raise Forbidden(
            "oidc_required", "Without single sign-on, an administrator issues your tokens."
        )
    check_lengths(ctx.settings, {"label": label})
    async with ctx.change(session) as change:
        _, secret = await mint_token(
            change,
            session.name,
            issued_by=session.name,
            seconds=min(seconds, ctx.settings.max_token_seconds),
            label=label,
        )
    return secret


def _within(parent: Token | None, now: int, seconds: float) -> float:
    return min(seconds, (parent.expires_at - now) / 1000) if parent else seconds


def _require_person(org: Organisation, name: str) -> None:
    if name not in org.people:
        raise Forbidden("not_a_person", f"Only people sign in, and {name} is not one.")
    refuse_suspended(org, name)


def _refuse_under_oidc(ctx: Context) -> None:
    if ctx.settings.oidc_issuer:
        raise Conflict(
            "oidc_only",
            f"This Protem signs people in by single sign-on only, at {ctx.settings.url}/signin.",
        )


def _dead_link() -> Unauthenticated:
    return Unauthenticated(
        "link_spent", "That link has been used or has expired. Ask for a new one, or use a token."
    )
