"""The console's lists. Each is read as short rows first, and only one page is loaded whole."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, bindparam, func, or_, select

from protem.domain.delegation import OPEN, Delegation, DelegationKind
from protem.store import delegations
from protem.store.database import Query, Reader, one_of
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


def search(term: str, subjects: Iterable[str]) -> ColumnElement[bool]:
    for_one_of_them = (c.subject == name for name in subjects)
    return or_(c.actor == term, c.task == term, c.action == term, *for_one_of_them)


async def entries(
    db: Reader,
    section: Section,
    kind: DelegationKind,
    *,
    within: ColumnElement[bool] | None,
    matching: ColumnElement[bool] | None,
    before: int | None,
    limit: int,
) -> list[Entry]:
    """Open delegations by when they were asked for, and ended ones by when they ended."""
    narrowing = [condition for condition in (matching, within) if condition is not None]
    # Said with != so that the planner leaves the index on kind, which most rows share.
    where = [*narrowing, c.kind != ("hold" if kind == "grant" else "grant")]
    if section == "history":
        place = c.changed_seq
        where += (c.status != status for status in OPEN)
        few = await delegations.if_few(db, narrowing[0]) if narrowing else None
        where.append(c.kind == kind if few is None else one_of(c.ordinal, few))
    else:
        place = c.ordinal
        where.append(c.status == ("pending" if section == "pending" else "approved"))
    if before is not None:
        where.append(place < before)
    statement = select(place, *(c[name] for name in Entry._fields[1:])).where(*where)
    return [
        Entry(*row) for row in await db.fetch(Query(statement.order_by(place.desc()).limit(limit)))
    ]


_alike = (c.actor == bindparam("actor"), c.action == bindparam("action"))
_too_old = (
    select(c.ordinal).where(*_alike).order_by(c.ordinal.desc()).offset(delegations.FEW).limit(1)
)
_EARLIER = Query(
    select(c.id)
    .where(
        *_alike,
        c.ordinal > func.coalesce(_too_old.correlate(None).scalar_subquery(), 0),
        # Were withdrawn ones counted, an agent could bury a denial under ten of them.
        or_(c.status == "denied", c.vc_jti.is_not(None)),
    )
    .order_by(c.ordinal.desc())
    .limit(bindparam("limit", type_=c.ordinal.type))
)


async def answered(db: Reader, actor: str, action: str, limit: int) -> list[Delegation]:
    """The agent's newest requests for the action that were granted or denied, newest first."""
    ids = [row[0] for row in await db.fetch(_EARLIER, actor=actor, action=action, limit=limit)]
    return sorted(await delegations.get_many(db, ids), key=lambda d: -d.ordinal)
