"""The gates' nonces that have been answered."""

from sqlalchemy import bindparam, delete, select

from protem.store import schema
from protem.store.database import Query, Writer

# Kept past their expiry, so that a clock that is set back does not make one good again.
KEPT_AFTER_EXPIRY = 600_000

_n = schema.spent_nonces.c
_SPENT = Query(select(_n.nonce).where(_n.nonce == bindparam("nonce")))
_OLD = select(_n.nonce).where(_n.expires_at < bindparam("before")).order_by(_n.expires_at)
# A few at a time, since every decision waits for this transaction.
_PRUNE = Query(delete(schema.spent_nonces).where(_n.nonce.in_(_OLD.limit(100))))


async def spend(db: Writer, nonce: str, expires_at: int, now: int) -> bool:
    """Whether this is its first use. Call it under the ledger's lock."""
    if await db.fetch(_SPENT, nonce=nonce):
        return False
    await db.fetch(_PRUNE, before=now - KEPT_AFTER_EXPIRY)
    await db.insert(schema.spent_nonces, [(nonce, expires_at)])
    return True
