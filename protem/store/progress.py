"""Which delegations changed, are overdue, or are ahead of their workflow."""

from sqlalchemy import bindparam, func, select, update

from protem.store import schema
from protem.store.database import Query, Reader, Writer
from protem.store.delegations import IS_OPEN, c

_LIMIT = bindparam("limit", type_=c.ordinal.type)
_CHANGED = Query(select(c.id).where(c.changed_seq > bindparam("seq")).limit(_LIMIT))
_BEHIND = Query(
    select(c.id, c.behind_since)
    .where(c.behind_since <= bindparam("before"))
    .order_by(c.behind_since)
    .limit(_LIMIT)
)
_OVERDUE = Query(select(c.id).where(IS_OPEN, c.due_at <= bindparam("before")).limit(_LIMIT))
_OPEN = Query(select(c.id).where(IS_OPEN))
_COUNT_OPEN = Query(select(func.count()).where(IS_OPEN))
_CAUGHT_UP = Query(
    update(schema.delegations)
    .where(c.ordinal == bindparam("which"), c.behind_since.is_not(None))
    .values(behind_since=None)
)


async def changed_after(db: Reader, seq: int, limit: int) -> list[str]:
    return [row[0] for row in await db.fetch(_CHANGED, seq=seq, limit=limit)]


async def behind(db: Reader, before: int, limit: int) -> dict[str, int]:
    """Ids whose workflow has not seen a change made by `before`, oldest first, with its time."""
    return {row[0]: row[1] for row in await db.fetch(_BEHIND, before=before, limit=limit)}


async def overdue(db: Reader, before: int, limit: int) -> list[str]:
    return [row[0] for row in await db.fetch(_OVERDUE, before=before, limit=limit)]


async def open_ids(db: Reader) -> set[str]:
    return {row[0] for row in await db.fetch(_OPEN)}


async def count_open(db: Reader) -> int:
    count: int = (await db.fetch(_COUNT_OPEN))[0][0]
    return count


async def mark_caught_up(db: Writer, ordinal: int) -> None:
    await db.fetch(_CAUGHT_UP, which=ordinal)
