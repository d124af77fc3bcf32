"""How much is waiting, and since when."""

from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from protem.store.database import Query, Reader
from protem.store.delegations import c

_IN_EFFECT = Query(
    select(func.count(), func.min(c.created_at)).where(
        c.status == bindparam("status"), c.due_at > bindparam("now")
    )
)
_BEHIND = Query(select(func.min(c.behind_since)))


class Backlog(NamedTuple):
    pending: int
    pending_since: int | None
    live: int
    behind_since: int | None
    """The oldest change that its workflow has yet to see."""


async def read(db: Reader, now: int) -> Backlog:
    pending, since = (await db.fetch(_IN_EFFECT, status="pending", now=now))[0]
    live, _ = (await db.fetch(_IN_EFFECT, status="approved", now=now))[0]
    return Backlog(pending, since, live, (await db.fetch(_BEHIND))[0][0])
