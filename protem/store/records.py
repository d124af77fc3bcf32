"""Reading the ledger's records, and removing those that have been archived."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from sqlalchemy import LargeBinary, bindparam, delete, func, or_, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from protem.domain.chain import Stored
from protem.store import delegations, schema
from protem.store.database import Query, Reader, Writer, one_of

SLICE = 512
"""How many records are read at a time, so that calls wait about a millisecond for their turn."""


class _Bytes(FunctionElement[bytes]):
    """A column's very bytes. A damaged row need not hold valid text."""

    type = LargeBinary()
    inherit_cache = True


@compiles(_Bytes, "sqlite")
def _bytes_sqlite(element: _Bytes, compiler: SQLCompiler, **kw: Any) -> str:
    return f"CAST({compiler.process(element.clauses, **kw)} AS BLOB)"


@compiles(_Bytes, "postgresql")
def _bytes_postgresql(element: _Bytes, compiler: SQLCompiler, **kw: Any) -> str:
    return f"textsend({compiler.process(element.clauses, **kw)})"


_l = schema.ledger.c
_a = schema.ledger_archives.c

_ROWS = select(_l.seq, _Bytes(_l.record), _Bytes(_l.hash))
_IN_RANGE = _l.seq.between(bindparam("low"), bindparam("high"))
_RANGE = _ROWS.where(_IN_RANGE).limit(bindparam("most"))
_OLDEST = Query(_RANGE.order_by(_l.seq))
_NEWEST = Query(_RANGE.order_by(_l.seq.desc()))
_TEXTS = Query(select(_l.seq, _Bytes(_l.record)).where(_IN_RANGE).order_by(_l.seq))
_AT = Query(_ROWS.where(one_of(_l.seq, "places")))
_EXTENT = Query(
    select(
        schema.head.c.seq,
        schema.head.c.hash,
        select(func.max(_l.seq)).scalar_subquery(),
        *(
            select(column).order_by(_a.last_seq.desc()).limit(1).scalar_subquery()
            for column in (_a.last_seq, _a.seal)
        ),
    )
)
# Without `+ 0` the database would walk every delegation from the oldest, and ignore the indexes.
_FIRST_IN_EFFECT = Query(
    select(func.min(delegations.c.ordinal + 0)).where(
        or_(delegations.IS_OPEN, delegations.c.due_at > bindparam("now"))
    )
)
_FIRST = Query(select(func.min(_l.seq)))
_DELETE = Query(delete(schema.ledger).where(_l.seq <= bindparam("through")))


class Extent(NamedTuple):
    """Where the live ledger begins and ends, all read at one moment."""

    size: int
    head: str
    last: int
    """The place of the last row, which is `size` unless the ledger was tampered with."""
    archived: int
    seal: str | None


async def extent(db: Reader) -> Extent:
    size, head, last, archived, seal = (await db.fetch(_EXTENT))[0]
    return Extent(size, head, last or 0, archived or 0, seal)


async def between(
    db: Reader, low: int, high: int, *, newest_first: bool = False, most: int = SLICE
) -> Sequence[Stored]:
    query = _NEWEST if newest_first else _OLDEST
    return cast(Sequence[Stored], await db.fetch(query, low=low, high=high, most=most))


async def texts(db: Reader, low: int, high: int) -> Sequence[tuple[int, bytes]]:
    """Without their hashes."""
    return cast(Sequence[tuple[int, bytes]], await db.fetch(_TEXTS, low=low, high=high))


async def at(db: Reader, places: Sequence[int]) -> list[Stored]:
    """Oldest first."""
    rows = cast(Sequence[Stored], await db.fetch(_AT, places=list(places)))
    return sorted(rows, key=lambda row: row[0])


async def first_in_effect(db: Reader, now: int) -> int | None:
    """The place of the oldest request that is open, or may still have a call running."""
    place: int | None = (await db.fetch(_FIRST_IN_EFFECT, now=now))[0][0]
    return place


async def add_archive(db: Writer, first: int, last: int, last_hash: str, seal: str) -> None:
    await db.insert(schema.ledger_archives, [(last, first, last_hash, seal)])


async def first_row(db: Reader) -> int:
    place: int = (await db.fetch(_FIRST))[0][0] or 1
    return place


async def remove_through(db: Writer, through: int) -> None:
    await db.fetch(_DELETE, through=through)
