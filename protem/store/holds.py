"""The requests that the proxy holds, and the leases that say someone still waits on them."""

from collections.abc import Iterable

import msgspec
from sqlalchemy import Integer, bindparam, case, delete, exists, func, or_, select

from protem.domain.delegation import HeldRequest
from protem.store import schema
from protem.store.database import Query, Reader, Writer, one_of
from protem.store.delegations import c

_held = schema.held_requests.c
_lease = schema.hold_leases.c

WHOLE = range(2**30)

_size = func.length(_held.body)
_start, _count, _largest = (bindparam(n, type_=Integer()) for n in ("start", "count", "largest"))
_REQUEST = Query(
    select(
        _held.method,
        _held.path,
        _held.query,
        _held.headers,
        # SQLite loads a whole body to give any part of it, but not to give its length.
        case((_size <= _largest, func.substr(_held.body, _start, _count))),
        _size,
    ).where(_held.ordinal == bindparam("n"))
)
_DISCARD = Query(
    delete(schema.held_requests).where(one_of(_held.ordinal, "ordinals"), _size > bindparam("size"))
)
_RELEASE = Query(delete(schema.hold_leases).where(one_of(_lease.ordinal, "ordinals")))
_LAPSED = Query(
    select(c.id)
    .join_from(schema.hold_leases, schema.delegations, c.ordinal == _lease.ordinal)
    .where(or_(_lease.expires_at <= bindparam("now"), _lease.replica == bindparam("gone")))
)
# The kind is compared by inequality, so that its index, which has every past hold, is not used.
_NEVER_LEASED = Query(
    select(c.id).where(
        c.status == "pending",
        c.kind != "grant",
        c.created_at <= bindparam("before"),
        ~exists().where(_lease.ordinal == c.ordinal),
    )
)


async def request(
    db: Reader, ordinal: int, stretch: range = WHOLE, *, whole_only: bool = False
) -> tuple[HeldRequest | None, int]:
    """A hold's request with that stretch of its body, and the size of the whole body.

    With `whole_only`, a body that goes on past the stretch is not read.
    """
    largest = (stretch if whole_only else WHOLE).stop
    rows = await db.fetch(
        _REQUEST, n=ordinal, start=stretch.start + 1, count=len(stretch), largest=largest
    )
    for method, path, query, headers, body, size in rows:
        pairs = msgspec.json.decode(headers, type=tuple[tuple[str, str], ...])
        return HeldRequest(method, path, query, pairs, body or b""), size
    return None, 0


async def discard_larger(db: Writer, ordinals: Iterable[int], size: int) -> None:
    await db.fetch(_DISCARD, ordinals=list(ordinals), size=size)


async def lease(db: Writer, ordinals: list[int], replica: str, expires_at: int) -> None:
    await release(db, ordinals)
    await db.insert(schema.hold_leases, [(ordinal, replica, expires_at) for ordinal in ordinals])


async def release(db: Writer, ordinals: Iterable[int]) -> None:
    await db.fetch(_RELEASE, ordinals=list(ordinals))


async def lapsed(db: Reader, now: int, gone: str | None) -> list[str]:
    """The ids of holds whose lease has run out, or was taken by the replica that is `gone`."""
    return [row[0] for row in await db.fetch(_LAPSED, now=now, gone=gone)]


async def never_leased(db: Reader, before: int) -> list[str]:
    """The ids of holds whose replica stopped between opening them and taking their lease."""
    return [row[0] for row in await db.fetch(_NEVER_LEASED, before=before)]
