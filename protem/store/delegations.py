"""Reading and writing delegations."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Select, bindparam, func, or_, select, update

from protem.domain.delegation import OPEN, Delegation, HeldRequest, Terms, Vote
from protem.domain.messages.delegations import DelegationFilter
from protem.store import schema
from protem.store.database import Query, Reader, Row, Writer, one_of
from protem.store.keys import key_of

c = schema.delegations.c
_uses = schema.uses.c

# A decision looks at every open delegation with its key, and at this many of the newest in all.
# Older ended ones could only change the reason for a denial, and would cost time without bound.
_REASON_WINDOW = 100

FEW = 2000

_STORED = [f.name for f in fields(Delegation) if f.name in c]
_NAMES = (*_STORED, "uses", "last_allowed_at")
_MUTABLE = [
    "status",
    "end_reason",
    "due_at",
    "changed_seq",
    "behind_since",
    "resource",
    "max_uses",
    "not_after",
    "vc_jti",
    "status_slot",
    "ended_at",
    "ended_by",
    "votes",
    "end_note",
]
_decode_terms = msgspec.json.Decoder(Terms).decode
_decode_votes = msgspec.json.Decoder(tuple[Vote, ...]).decode

IS_OPEN = or_(*(c.status == status for status in OPEN))
WITH_USES = schema.delegations.join(schema.uses, _uses.ordinal == c.ordinal)
_SELECT = select(*(c[name] for name in _STORED), _uses["count"], _uses.last_at).select_from(
    WITH_USES
)

_BY_ID = Query(_SELECT.where(c.id == bindparam("id")))
_BY_IDS = Query(_SELECT.where(one_of(c.id, "ids")))
_BY_JTI = Query(_SELECT.where(c.vc_jti == bindparam("jti")))
_SAME = Query(
    _SELECT.where(
        c.fingerprint == bindparam("fingerprint"),
        or_(c.status == "pending", c.status == "denied"),
        c.due_at > bindparam("after"),
    )
)
_BY_KEY = Query(
    _SELECT.join(schema.request_keys, schema.request_keys.c.delegation_id == c.id).where(
        schema.request_keys.c.key == bindparam("key")
    )
)
_PENDING = Query(
    select(func.count(), func.min(c.due_at)).where(
        c.actor == bindparam("actor"), c.status == "pending", c.due_at > bindparam("now")
    )
)
_UPDATE = Query(
    update(schema.delegations)
    .where(c.ordinal == bindparam("which"))
    .values({name: bindparam(name) for name in _MUTABLE})
)
_same_key = schema.delegations.alias()
_RETIRE = Query(
    update(schema.delegations)
    .where(
        c.match_key == bindparam("key"),
        ~IS_OPEN,
        c.ordinal
        <= select(_same_key.c.ordinal)
        .where(_same_key.c.match_key == bindparam("key"))
        .order_by(_same_key.c.ordinal.desc())
        .offset(_REASON_WINDOW)
        .limit(1)
        .scalar_subquery(),
    )
    .values(match_key=None)
)


def _load(row: Row) -> Delegation:
    values = dict(zip(_NAMES, row, strict=True))
    values["requested"] = _decode_terms(values["requested"])
    values["votes"] = _decode_votes(values["votes"])
    return Delegation(**values)


def _dump(d: Delegation, behind_since: int | None) -> dict[str, Any]:
    return {name: getattr(d, name) for name in _STORED} | {
        "requested": msgspec.json.encode(d.requested).decode(),
        "votes": msgspec.json.encode(d.votes).decode(),
        "resource": d.terms.resource,
        "max_uses": d.terms.max_uses,
        "behind_since": behind_since,
    }


async def _all(db: Reader, query: Query, **params: Any) -> list[Delegation]:
    return [_load(row) for row in await db.fetch(query, **params)]


async def _one(db: Reader, query: Query, **params: Any) -> Delegation | None:
    return next(iter(await _all(db, query, **params)), None)


def fingerprint(d: Delegation) -> str:
    """The same for two requests that ask for the same call, whatever their reason or time."""
    return key_of(d.kind, d.actor, d.subject, d.task, d.action, d.requested.resource, d.args_digest)


async def get(db: Reader, id: str) -> Delegation | None:
    return await _one(db, _BY_ID, id=id)


async def get_many(db: Reader, ids: Sequence[str]) -> list[Delegation]:
    return await _all(db, _BY_IDS, ids=list(ids))


async def by_jti(db: Reader, jti: str) -> Delegation | None:
    return await _one(db, _BY_JTI, jti=jti)


async def by_request_key(db: Reader, actor: str, key: str) -> Delegation | None:
    return await _one(db, _BY_KEY, key=key_of(actor, key))


async def like(db: Reader, d: Delegation, after: int) -> list[Delegation]:
    """Pending and denied requests for the same call that were still open at `after`."""
    return await _all(db, _SAME, fingerprint=fingerprint(d), after=after)


async def pending_of(db: Reader, actor: str, now: int) -> tuple[int, int]:
    """How many requests this agent has waiting, and when the first of them runs out."""
    count, first = (await db.fetch(_PENDING, actor=actor, now=now))[0]
    return count, first or now


async def in_effect(db: Reader, now: int, **equal: str) -> list[Delegation]:
    """Open delegations, and used-up ones whose last call may still run."""
    matches = (c[name] == value for name, value in equal.items())
    found = await _all(db, Query(_SELECT.where(c.due_at > now, *matches)))
    return sorted(found, key=lambda d: d.ordinal)


def _filtered(f: DelegationFilter) -> Select[Any]:
    statement: Select[Any] = _SELECT
    for column, value in (
        (c.status, f.status),
        (c.end_reason, f.end_reason),
        (c.kind, f.kind),
        (c.actor, f.actor_name),
        (c.subject, f.on_behalf_of),
        (c.task, f.task),
        (c.service, f.service),
        (c.action, f.action),
        (c.resource, f.resource),
        (c.vc_jti, f.vc_jti),
    ):
        if value is not None:
            statement = statement.where(column == value)
    if f.approver is not None:
        answers = schema.answers.c
        statement = statement.where(
            c.ordinal.in_(select(answers.ordinal).where(answers.person == f.approver))
        )
    return statement


def concerning(actors: Sequence[str], subject: str, actions: Sequence[str]) -> ColumnElement[bool]:
    return or_(one_of(c.actor, actors), c.subject == subject, one_of(c.action, actions))


async def if_few(db: Reader, condition: ColumnElement[bool]) -> list[int] | None:
    """Few rows are fetched and sorted, where reading newest first would pass all the others."""
    rows = await db.fetch(Query(select(c.ordinal).where(condition).limit(FEW)))
    return [row[0] for row in rows] if len(rows) < FEW else None


async def page(
    db: Reader, f: DelegationFilter, within: ColumnElement[bool] | None, before: int | None
) -> list[Delegation]:
    """Up to one more than the limit, so that the caller knows if there is another page."""
    statement = _filtered(f).order_by(c.ordinal.desc()).limit(f.limit + 1)
    if within is not None:
        few = await if_few(db, within)
        # `IS true` hides the indexes, by which the planner would fetch and sort all of many.
        statement = statement.where(within.is_(True) if few is None else one_of(c.ordinal, few))
    if before is not None:
        statement = statement.where(c.ordinal < before)
    return await _all(db, Query(statement))


async def add(db: Writer, d: Delegation, held: HeldRequest | None) -> None:
    key = key_of(d.actor, d.subject, d.task, d.service, d.action)
    values = _dump(d, d.created_at) | {"match_key": key, "fingerprint": fingerprint(d)}
    await db.insert(schema.delegations, [[values[column.name] for column in c]])
    await db.insert(schema.uses, [(d.ordinal, 0, None)])
    await db.fetch(_RETIRE, key=key)
    if held:
        headers = msgspec.json.encode(held.headers).decode()
        row = (d.ordinal, held.method, held.path, held.query, headers, held.body)
        await db.insert(schema.held_requests, [row])


async def save(db: Writer, d: Delegation, behind_since: int) -> None:
    await db.fetch(_UPDATE, which=d.ordinal, **_dump(d, behind_since))


async def add_request_key(db: Writer, d: Delegation, key: str) -> None:
    await db.insert(schema.request_keys, [(key_of(d.actor, key), d.id)])


async def add_answer(db: Writer, d: Delegation, person: str) -> None:
    """Note that this person voted for it or denied it, for the `approver` filter."""
    await db.insert(schema.answers, [(person, d.ordinal)])
