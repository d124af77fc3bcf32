"""Finding records: by the index in the blocks that have one, and by reading the rest."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache

from protem.domain import blocks, search
from protem.domain.chain import Stored, read
from protem.domain.errors import Conflict
from protem.domain.messages.audit import AuditFilter
from protem.domain.search import Clause, Fields
from protem.store import records, terms
from protem.store.database import Reader

# About how many rows of the index one query may look for.
_LOOKUPS_AT_ONCE = 64


def sieve(judge: Callable[[Fields], bool]) -> Callable[[Sequence[Stored]], list[Stored]]:
    """Keeps the rows that `judge` passes. It judges records that are alike only once."""
    passes = lru_cache(maxsize=4096)(lambda gist: judge(search.fields_of(gist)))
    return lambda rows: [row for row in rows if passes(search.gist(row[1]))]


async def bounds(db: Reader, wanted: AuditFilter, low: int, high: int) -> tuple[int, int]:
    """The first and last place, of those from `low` to `high`, that the filters leave."""
    if wanted.seq is not None:
        low, high = max(low, wanted.seq), min(high, wanted.seq)
    if wanted.since is not None:
        low = await first_at(db, wanted.since, low, high)
    if wanted.until is not None:
        high = await first_at(db, wanted.until, low, high) - 1
    return low, high


async def first_at(db: Reader, moment: datetime, low: int, high: int) -> int:
    """The first place whose record is not older than `moment`, or the one after `high`."""
    while low <= high:
        middle = (low + high) // 2
        found = await _next_readable(db, middle, high)
        if found and found[1] < moment:
            low = found[0] + 1
        else:
            high = middle - 1
    return low


async def _next_readable(db: Reader, low: int, high: int) -> tuple[int, datetime] | None:
    while rows := await records.between(db, low, high, most=1):
        seq, stored, _ = rows[0]
        if record := read(stored):
            return seq, datetime.fromisoformat(record.at)
        low = seq + 1
        await asyncio.sleep(0)
    return None


async def find(
    db: Reader, clauses: Sequence[Clause], low: int, high: int, *, newest_first: bool = False
) -> AsyncIterator[Sequence[Stored]]:
    """The records that fit, a few at a time. Many a batch is empty: rest after each."""
    if not clauses:
        async for rows in _read(db, low, high, newest_first):
            yield rows
        return
    searched = {field for clause in clauses for field, _ in clause}
    fitting = sieve(lambda fields: search.fits(fields, clauses, searched))
    tail = await terms.first_unindexed(db) * blocks.SIZE
    parts = [
        _look_up(db, clauses, low, min(high, tail - 1), newest_first),
        _read(db, max(low, tail), high, newest_first),
    ]
    for part in reversed(parts) if newest_first else parts:
        async for rows in part:
            # The index only says where to look. The record itself has the last word.
            yield [row for row in fitting(rows) if read(row[1])]


async def _read(
    db: Reader, low: int, high: int, newest_first: bool
) -> AsyncIterator[Sequence[Stored]]:
    while low <= high and (rows := await records.between(db, low, high, newest_first=newest_first)):
        yield rows
        low, high = (low, rows[-1][0] - 1) if newest_first else (rows[-1][0] + 1, high)


async def _look_up(
    db: Reader, clauses: Sequence[Clause], low: int, high: int, newest_first: bool
) -> AsyncIterator[Sequence[Stored]]:
    step = -1 if newest_first else 1
    keys = keys_of(clauses)
    for some in in_groups(blocks_of(low, high)[::step], keys):
        spans = {block: blocks.span(block, low, high) for block in some}
        for block, bits in (await narrow(db, spans, keys)).items():
            places = list(blocks.places(block, bits))[::step]
            for start in range(0, len(places), records.SLICE):
                yield (await records.at(db, places[start : start + records.SLICE]))[::step]
        yield []


def blocks_of(low: int, high: int) -> range:
    return range(low // blocks.SIZE, high // blocks.SIZE + 1) if low <= high else range(0)


def keys_of(clauses: Sequence[Clause]) -> list[list[int]]:
    """The shortest clause first, since a block that it rules out is not asked about again."""
    return [[blocks.key_of(term) for term in clause] for clause in sorted(clauses, key=len)]


def in_groups(all: range, keys: Sequence[Sequence[int]]) -> Iterator[range]:
    size = max(_LOOKUPS_AT_ONCE // max(map(len, keys), default=1), 4)
    return (all[start : start + size] for start in range(0, len(all), size))


async def narrow(db: Reader, bits: dict[int, int], keys: Sequence[Sequence[int]]) -> dict[int, int]:
    """Of these records of these blocks, those that the index lists under every clause."""
    for clause in keys:
        found = await terms.find(db, bits, clause) if bits else {}
        left = ((block, bits[block] & blocks.union(found.get(block, ()))) for block in bits)
        bits = {block: some for block, some in left if some}
    return bits


async def refuse_if_archived_since(db: Reader, archived: int) -> None:
    """Records that an archive took from under a reader would look as if they were lost."""
    if (await records.extent(db)).archived != archived:
        raise Conflict("archived_meanwhile", "Part of the ledger was archived just now. Try again.")
