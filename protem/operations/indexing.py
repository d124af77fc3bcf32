"""Building the ledger's search index behind the commit, a full block at a time."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from protem.domain import blocks
from protem.operations.context import Context
from protem.operations.pacing import INDEXING, Pace
from protem.store import ledger, records, terms
from protem.store.database import Database, Reader

log = logging.getLogger(__name__)

_LOOK_EVERY_SECONDS = 0.25
_RETRY_SECONDS = 5
_TERMS_PER_WRITE = 1024


async def keep_indexing(ctx: Context) -> None:
    while True:
        try:
            await catch_up(ctx.store)
        except Exception as error:
            log.warning("Indexing the ledger failed, and will run again: %r", error)
            await asyncio.sleep(_RETRY_SECONDS)
        await asyncio.sleep(_LOOK_EVERY_SECONDS)


async def catch_up(store: Database) -> None:
    """Index every full block. Any number of workers may do so at once, and die at any point."""
    pace = Pace(store, INDEXING)
    while True:
        extent = await records.extent(store)
        block = max(await terms.first_unindexed(store), (extent.archived + 1) // blocks.SIZE)
        if (block + 1) * blocks.SIZE - 1 > min(extent.size, extent.last):
            return
        await _index(store, block, pace)


async def read_block(db: Reader, block: int, rest: Callable[[], Awaitable[None]]) -> blocks.Builder:
    builder = blocks.Builder()
    for low in range(block * blocks.SIZE, (block + 1) * blocks.SIZE, records.SLICE):
        if rows := await records.texts(db, low, low + records.SLICE - 1):
            builder.add(rows)
            await rest()
    return builder


async def _index(store: Database, block: int, pace: Pace) -> None:
    builder = await read_block(store, block, pace.rest)
    found = []
    for count, pair in enumerate(builder.terms(), 1):
        found.append(pair)
        if count % records.SLICE == 0:
            await pace.rest()
    found.sort()
    for start in range(0, len(found) or 1, _TERMS_PER_WRITE):
        # The head's lock is what keeps two workers from writing the same rows.
        async with ledger.transaction(store) as tx:
            if await terms.first_unindexed(tx.db) > block:
                return
            await terms.add_terms(tx.db, block, found[start : start + _TERMS_PER_WRITE])
            if start + _TERMS_PER_WRITE >= len(found):
                await terms.add_block(tx.db, block, builder.minutes)
        await pace.rest()
