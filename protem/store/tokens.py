"""Tokens, console sessions and one-time links. Only their hashes are kept."""

from collections.abc import Collection
from dataclasses import astuple, dataclass
from hashlib import sha256
from typing import Literal

from sqlalchemy import bindparam, or_, select, update

from protem.store import schema
from protem.store.database import Query, Reader, Writer, one_of

Purpose = Literal["api", "session", "link"]

_c = schema.tokens.c
_SELECT = select(schema.tokens)
_BY_HASH = Query(_SELECT.where(one_of(_c.hash, "hashes")))
_BY_ID = Query(_SELECT.where(_c.id == bindparam("id")))
_REVOKE = update(schema.tokens).where(_c.revoked_at.is_(None)).values(revoked_at=bindparam("now"))
_REVOKE_ONE = Query(_REVOKE.where(or_(_c.id == bindparam("one"), _c.parent_id == bindparam("one"))))
_REVOKE_NAMES = Query(_REVOKE.where(one_of(_c.name, "names")))
_REVOKE_SESSIONS = Query(_REVOKE.where(_c.name == bindparam("person"), _c.purpose != "api"))
_HOLDERS = Query(
    select(_c.name).where(
        one_of(_c.name, "names"),
        _c.purpose == "api",
        _c.revoked_at.is_(None),
        _c.expires_at > bindparam("now"),
    )
)


@dataclass(frozen=True, slots=True)
class Token:
    """Once it has authenticated a call, it stands for the caller."""

    ordinal: int
    id: str
    hash: str
    name: str
    purpose: Purpose
    issued_by: str
    """Who vouched for `name`. It is `name` itself only after an OIDC sign-in."""
    parent_id: str | None
    """The token that this session was opened with. Revoking that one revokes this."""
    label: str | None
    created_at: int
    expires_at: int
    revoked_at: int | None

    def is_valid(self, purpose: Purpose, now: int) -> bool:
        return self.purpose == purpose and self.revoked_at is None and now < self.expires_at


def hash_of(secret: bytes) -> str:
    # A token is 256 random bits, so a slow hash would add nothing.
    return sha256(secret).hexdigest()


async def by_hash(db: Reader, hashes: Collection[str]) -> dict[str, Token]:
    rows = await db.fetch(_BY_HASH, hashes=list(hashes)) if hashes else ()
    return {token.hash: token for token in (Token(*row) for row in rows)}


async def get(db: Reader, id: str) -> Token | None:
    return next((Token(*row) for row in await db.fetch(_BY_ID, id=id)), None)


async def page(db: Reader, name: str | None, before: int | None, limit: int) -> list[Token]:
    statement = _SELECT.where(_c.purpose == "api").order_by(_c.ordinal.desc()).limit(limit)
    if name is not None:
        statement = statement.where(_c.name == name)
    if before is not None:
        statement = statement.where(_c.ordinal < before)
    return [Token(*row) for row in await db.fetch(Query(statement))]


async def holders(db: Reader, names: Collection[str], now: int) -> set[str]:
    """Those of `names` who have a valid API token."""
    return {row[0] for row in await db.fetch(_HOLDERS, names=list(names), now=now)}


async def add(db: Writer, token: Token) -> None:
    await db.insert(schema.tokens, [astuple(token)])


async def revoke(db: Writer, id: str, now: int) -> None:
    await db.fetch(_REVOKE_ONE, one=id, now=now)


async def revoke_all_of(db: Writer, names: Collection[str], now: int) -> None:
    await db.fetch(_REVOKE_NAMES, names=list(names), now=now)


async def revoke_sessions_of(db: Writer, name: str, now: int) -> None:
    await db.fetch(_REVOKE_SESSIONS, person=name, now=now)
