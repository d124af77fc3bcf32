"""The mark on a copy of the store, from which nothing serves, and a restore's own queries."""

from sqlalchemy import bindparam, select, text, update

from protem.domain.errors import Invalid
from protem.store import schema
from protem.store.database import Query, Reader, Writer, one_of

MARK = "protem_unfinished_restore"
SET_MARK = f"CREATE TABLE IF NOT EXISTS {MARK} (unused INTEGER)"
CLEAR_MARK = Query(text(f"DROP TABLE IF EXISTS {MARK}"))

_t = schema.tokens.c
_LAST_AT = Query(select(schema.head.c.at))
_REVOKE = Query(
    update(schema.tokens)
    .where(one_of(_t.purpose, "purposes"), _t.revoked_at.is_(None))
    .values(revoked_at=bindparam("now"))
    .returning(_t.id)
)


def unfinished() -> Invalid:
    return Invalid(
        "unfinished_restore",
        "This database is a backup or an unfinished restore, so it may hold grants that were "
        "revoked. Run `protem restore --in-place`, which ends them all.",
    )


async def last_at(db: Reader) -> int:
    at: int = (await db.fetch(_LAST_AT))[0][0]
    return at


async def revoke_tokens(db: Writer, purposes: list[str], now: int) -> int:
    return len(await db.fetch(_REVOKE, purposes=purposes, now=now))
