"""The ledger's head, and the transaction that holds it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from sqlalchemy import bindparam, select, update

from protem.domain.record import Record, seal
from protem.domain.text import rfc3339
from protem.store import schema
from protem.store.database import Clock, Database, Query, Reader, Writer

_h = schema.head.c
_HEAD = select(_h.seq, _h.hash, _h.at, _h.generation, _h.org_version)
_READ = Query(_HEAD.add_columns(Clock()))
# The clock is in the outer query, so it is read after any wait for the lock.
_LOCK = Query(select(_HEAD.with_for_update().subquery(), Clock()))
_MOVE = Query(update(schema.head).values({c: bindparam(c.name) for c in _HEAD.selected_columns}))


class Head(NamedTuple):
    seq: int
    hash: str
    now: int
    """The database's clock, but never earlier than the newest record."""
    generation: int
    org_version: int


async def _head(db: Reader, query: Query) -> Head:
    seq, hash, at, generation, org_version, clock = (await db.fetch(query))[0]
    return Head(seq, hash, max(at, clock), generation, org_version)


async def read_head(db: Reader) -> Head:
    return await _head(db, _READ)


class Transaction:
    """Holds the head, so nothing else changes until it ends. It all happens at one `now`."""

    def __init__(self, db: Writer, head: Head) -> None:
        self.db = db
        self.seq, self.hash, self.now, self.generation, self.org_version = head
        self._head = head
        self._at = rfc3339(head.now)
        self._rows: list[tuple[int, str, str]] = []

    def append(self, record: Record) -> int:
        """Returns the record's place in the ledger."""
        row = seal(record, self.seq + 1, self._at, self.hash)
        self._rows.append(row)
        self.seq, _, self.hash = row
        return self.seq

    def outdate_decisions(self) -> None:
        """Tell every replica that something that decisions read has changed."""
        self.generation = self._head.generation + 1

    def outdate_organisation(self) -> None:
        self.org_version = self._head.org_version + 1
        self.outdate_decisions()

    async def _flush(self) -> None:
        if self._rows or self.generation != self._head.generation:
            await self.db.insert(schema.ledger, self._rows)
            await self.db.fetch(
                _MOVE,
                seq=self.seq,
                hash=self.hash,
                at=self.now,
                generation=self.generation,
                org_version=self.org_version,
            )


@asynccontextmanager
async def transaction(database: Database) -> AsyncIterator[Transaction]:
    async with database.write() as db:
        tx = Transaction(db, await _head(db, _LOCK))
        yield tx
        await tx._flush()
