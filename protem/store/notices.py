"""Which notices have been delivered."""

from sqlalchemy import bindparam, select

from protem.store import schema
from protem.store.database import Query, Reader, Writer

_c = schema.sent_notices.c
_SENT = Query(
    select(_c.channel).where(_c.delegation_id == bindparam("id"), _c.event == bindparam("event"))
)


async def sent_to(db: Reader, delegation_id: str, event: str) -> set[str]:
    """Each is a channel's name, or `channel/person` where a channel writes to each person."""
    return {row[0] for row in await db.fetch(_SENT, id=delegation_id, event=event)}


async def add(db: Writer, delegation_id: str, event: str, destination: str, now: int) -> None:
    await db.insert(schema.sent_notices, [(delegation_id, event, destination, now)])
