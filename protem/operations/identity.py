"""Who is calling: tokens, and how they are issued and revoked."""

import secrets
from dataclasses import replace

from protem.domain.errors import Forbidden, Invalid, NotFound
from protem.domain.messages.identity import TokenFilter, TokenRequest
from protem.domain.organisation import ADMIN, Organisation
from protem.domain.orgfile import did_you_mean
from protem.domain.text import person_name, rfc3339
from protem.operations import metrics
from protem.operations.change import Change
from protem.operations.context import Caller, Context, View, refuse_suspended, require
from protem.operations.decisions import unauthenticated
from protem.operations.limits import check_lengths
from protem.store import tokens
from protem.store.tokens import Purpose, Token


async def valid_token(ctx: Context, secret: bytes, purpose: Purpose, now: int) -> Token | None:
    found = await tokens.by_hash(ctx.store, [tokens.hash_of(secret)])
    return next((token for token in found.values() if token.is_valid(purpose, now)), None)


async def authenticate(ctx: Context, secret: bytes, purpose: Purpose = "api") -> Caller:
    """A session's cookie never passes as an API token, nor the other way round."""
    caller, view = await recognise(ctx, secret, purpose)
    refuse_suspended(view.org, caller.name)
    return caller


async def recognise(ctx: Context, secret: bytes, purpose: Purpose = "api") -> tuple[Caller, View]:
    """For an enforcing point, where a suspended agent's call goes on to be denied on record."""
    view = await ctx.view()
    caller = await valid_token(ctx, secret, purpose, view.now)
    if caller is None:
        metrics.TURNED_AWAY.labels("unauthenticated").inc()
        raise unauthenticated()
    if not ctx.limiter.allows(caller.id):
        metrics.TURNED_AWAY.labels("rate_limited").inc()
        raise ctx.limiter.refusal()
    return caller, view


def known_name(org: Organisation, typed: str) -> str:
    for name in (typed, person_name(typed)):
        if org.kind_of(name):
            return name
    hint = did_you_mean(typed, [*org.people, *org.agents], otherwise="add them and apply it.")
    raise NotFound("unknown_name", f"The organisation file has no {typed}; {hint}")


def voucher(caller: Caller, name: str) -> str:
    """Who vouches for a token that `caller` issues to `name`."""
    # Otherwise a token that someone else issued could be swapped for one that looks one's own.
    return caller.issued_by if name == caller.name else caller.name


async def mint_token(
    change: Change,
    name: str,
    *,
    issued_by: str,
    seconds: float,
    purpose: Purpose = "api",
    label: str | None = None,
    parent_id: str | None = None,
    by: str | None = None,
) -> tuple[Token, str]:
    """The token and its secret. The caller has already decided that it may be issued."""
    id, secret = f"tok-{secrets.token_hex(6)}", f"ptm_{secrets.token_urlsafe(32)}"
    expires_at = change.now + round(seconds * 1000)
    seq = change.append_about(
        name,
        "signed_in" if purpose == "session" else "token_issued",
        by or issued_by,
        id=id,
        purpose=purpose,
        expiresAt=rfc3339(expires_at),
    )
    token = Token(
        ordinal=seq,
        id=id,
        hash=tokens.hash_of(secret.encode()),
        name=name,
        purpose=purpose,
        issued_by=issued_by,
        parent_id=parent_id,
        label=label,
        created_at=change.now,
        expires_at=expires_at,
        revoked_at=None,
    )
    await tokens.add(change.db, token)
    return token, secret


async def issue_token(ctx: Context, caller: Caller, body: TokenRequest) -> tuple[Token, str]:
    check_lengths(ctx.settings, dict(body))
    most = ctx.settings.max_token_seconds
    seconds = body.ttl_seconds or min(ctx.settings.token_seconds, most)
    if seconds > most:
        raise Invalid("ttl_too_long", f"A token's ttlSeconds may be {most} at most.")
    async with ctx.change(caller) as change:
        require(change.org, caller, "lacks_admin_scope", ADMIN)
        name = known_name(change.org, body.name)
        issued_by = voucher(caller, name)
        return await mint_token(
            change, name, issued_by=issued_by, seconds=seconds, label=body.label, by=caller.name
        )


async def list_tokens(
    ctx: Context, caller: Caller, wanted: TokenFilter
) -> tuple[list[Token], int | None]:
    """An administrator sees all, and anyone else their own."""
    org = (await ctx.view()).org
    name = (
        wanted.name if wanted.name is None or org.kind_of(wanted.name) else person_name(wanted.name)
    )
    if not org.holds(caller.name, ADMIN):
        if name not in (None, caller.name):
            raise Forbidden("lacks_admin_scope", f"Listing another's tokens takes {ADMIN}.")
        name = caller.name
    found = await tokens.page(ctx.store, name, wanted.cursor, wanted.limit + 1)
    items = found[: wanted.limit]
    return items, items[-1].ordinal if len(found) > wanted.limit else None


async def revoke_token(ctx: Context, caller: Caller, id: str) -> Token:
    async with ctx.change(caller) as change:
        token = await tokens.get(change.db, id)
        if token is None or not (token.name == caller.name or change.org.holds(caller.name, ADMIN)):
            raise NotFound("not_found", "There is no such token that you may revoke.")
        return await end_token(change, token, caller.name)


async def end_token(change: Change, token: Token, by: str) -> Token:
    if token.revoked_at is not None:
        return token
    await tokens.revoke(change.db, token.id, change.now)
    change.append_about(token.name, "token_revoked", by, id=token.id)
    change.tx.outdate_decisions()
    return replace(token, revoked_at=change.now)
