"""The console's lists. Each is read as short rows first, and only one page is loaded whole."""

from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, bindparam, or_, select

from protem.domain.delegation import OPEN, Delegation, DelegationKind
from protem.store import delegations
from protem.store.database import Query, Reader
from protem.store.delegations import c

Section = Literal["pending", "active", "history"]


class Entry(NamedTuple):
    place: int
    id: str
    actor: str
    requester: str
    subject: str
    service: str
    action: str


async def entries(
    db: Reader,
    section: Section,
    kind: DelegationKind,
    *,
    within: ColumnElement[bool] | None,
    term: str | None,
    before: int | None,
    limit: int,
) -> list[Entry]:
    """Open delegations by when they were asked for, and ended ones by when they ended."""
    if section == "history":
        place, where = c.changed_seq, [c.kind == kind, *(c.status != status for status in OPEN)]
    else:
        # Said with != so that the planner takes the index on status, which has few open rows.
        other_kind = "hold" if kind == "grant" else "grant"
        status = "pending" if section == "pending" else "approved"
        place, where = c.ordinal, [c.status == status, c.kind != other_kind]
    if within is not None:
        where.append(within)
    if term:
        where.append(or_(*(column == term for column in (c.actor, c.subject, c.task, c.action))))
    if before is not None:
        where.append(place < before)
    statement = select(place, *(c[name] for name in Entry._fields[1:])).where(*where)
    return [
        Entry(*row) for row in await db.fetch(Query(statement.order_by(place.desc()).limit(limit)))
    ]


_EARLIER = Query(
    select(c.id)
    .where(c.actor == bindparam("actor"), c.action == bindparam("action"), c.status != "pending")
    .order_by(c.ordinal.desc())
    .limit(bindparam("limit", type_=c.ordinal.type))
)


async def answered(db: Reader, actor: str, action: str, limit: int) -> list[Delegation]:
    """The agent's newest requests for the action that no longer wait, newest first."""
    ids = [row[0] for row in await db.fetch(_EARLIER, actor=actor, action=action, limit=limit)]
    return sorted(await delegations.get_many(db, ids), key=lambda d: -d.ordinal)
