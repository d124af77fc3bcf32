"""Leases on agents' threads, and the tool calls in them that wait for a delegation."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, delete, or_, select, tuple_

from protem.store import schema
from protem.store.database import Query, Reader, Writer, one_of
from protem.store.keys import key_of

MOST_PAUSES_OF_AGENT = 10_000

_lease, _call, _d = schema.thread_leases.c, schema.paused_calls.c, schema.delegations.c

_WAITING = schema.paused_calls.join(schema.delegations, _d.id == _call.delegation_id)
_SETTLED = or_(_d.status != "pending", _d.due_at <= bindparam("now"))

_HOLDER = Query(
    select(_lease.holder).where(_lease.key == bindparam("key"), _lease.until > bindparam("now"))
)
_LET_GO = Query(
    delete(schema.thread_leases).where(
        or_(_lease.key == bindparam("key"), _lease.until <= bindparam("now"))
    )
)
_PAUSES = Query(
    select(_call.call_id, _call.delegation_id, _call.checkpoint, _SETTLED)
    .select_from(_WAITING)
    .where(_call.key == bindparam("key"))
)
_FORGET = Query(
    delete(schema.paused_calls).where(_call.key == bindparam("key"), one_of(_call.call_id, "calls"))
)
_FORGET_OLD = Query(delete(schema.paused_calls).where(_call.at < bindparam("before")))
_older = schema.paused_calls.alias().c
_FORGET_EXCESS = Query(
    delete(schema.paused_calls).where(
        tuple_(_call.key, _call.call_id).in_(
            select(_older.key, _older.call_id)
            .where(_older.queue.between(bindparam("first"), bindparam("last")))
            .order_by(_older.at.desc())
            .limit(MOST_PAUSES_OF_AGENT)
            .offset(MOST_PAUSES_OF_AGENT)
        )
    )
)
_AWAITED = Query(select(_call.delegation_id).where(one_of(_call.delegation_id, "ids")))
_DUE = Query(
    select(_call.thread, _call.checkpoint, _lease.until)
    .select_from(_WAITING.outerjoin(schema.thread_leases, _lease.key == _call.key))
    .where(_call.queue == bindparam("queue"), _SETTLED)
    .order_by(_call.at.desc(), _call.key, _call.call_id)
    .limit(1000)
)


class PausedCall(NamedTuple):
    key: str
    call_id: str
    queue: str
    thread: str
    checkpoint: str
    delegation_id: str
    at: int


class Waiting(NamedTuple):
    call_id: str
    delegation_id: str
    checkpoint: str
    settled: bool


class Due(NamedTuple):
    thread: str
    checkpoint: str
    leased_until: int | None


def queue_of(agent: str, graph: str) -> str:
    """An agent's queues begin alike, so that they are one range of the index."""
    return key_of(agent)[:32] + key_of(graph)[:32]


async def holder(db: Reader, key: str, now: int) -> str | None:
    return next((row[0] for row in await db.fetch(_HOLDER, key=key, now=now)), None)


async def hold(db: Writer, key: str, holder: str, until: int, now: int) -> None:
    await db.fetch(_LET_GO, key=key, now=now)
    if until > now:
        await db.insert(schema.thread_leases, [(key, holder, until)])


async def pauses(db: Reader, key: str, now: int) -> list[Waiting]:
    return [Waiting(*row) for row in await db.fetch(_PAUSES, key=key, now=now)]


async def add(db: Writer, calls: Sequence[PausedCall], forget_before: int) -> None:
    """The agent's oldest make room. A refusal would let threads that it has lost shut it out."""
    await db.fetch(_FORGET_OLD, before=forget_before)
    await db.insert(schema.paused_calls, calls)
    for agent in {call.queue[:32] for call in calls}:
        await db.fetch(_FORGET_EXCESS, first=agent + "0" * 32, last=agent + "f" * 32)


async def forget(db: Writer, key: str, calls: Collection[str]) -> None:
    await db.fetch(_FORGET, key=key, calls=list(calls))


async def awaited(db: Reader, ids: Collection[str]) -> set[str]:
    return {row[0] for row in await db.fetch(_AWAITED, ids=list(ids))}


async def due(db: Reader, queue: str, now: int) -> list[Due]:
    """The calls whose delegation is no longer pending, newest first."""
    return [Due(*row) for row in await db.fetch(_DUE, queue=queue, now=now)]
