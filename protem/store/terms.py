"""The ledger's search index. A block can be searched once its row in `ledger_blocks` is there."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import msgspec
from sqlalchemy import bindparam, delete, func, select

from protem.domain.blocks import Minutes
from protem.store import schema
from protem.store.database import Query, Reader, Writer, one_of

_t = schema.ledger_terms.c
_b = schema.ledger_blocks.c

_NEWEST_BLOCK = Query(select(func.max(_b.block)))
_OLDEST_BLOCK = Query(select(func.min(_t.block)))
_LAST_TERM = Query(select(func.max(_t.term)).where(_t.block == bindparam("block")))
_FIND = Query(
    select(_t.block, _t.offsets).where(one_of(_t.block, "blocks"), one_of(_t.term, "terms"))
)
_SUMMARIES = Query(select(_b.block, _b.summary).where(one_of(_b.block, "blocks")))
_REMOVE = [
    Query(delete(table).where(table.c.block <= bindparam("block")))
    for table in (schema.ledger_terms, schema.ledger_blocks)
]

_decode_minutes = msgspec.json.Decoder(Minutes).decode


async def first_unindexed(db: Reader) -> int:
    """Blocks are indexed in order, so all before this one are, or have been archived."""
    newest: int | None = (await db.fetch(_NEWEST_BLOCK))[0][0]
    return 0 if newest is None else newest + 1


async def oldest_block(db: Reader) -> int | None:
    block: int | None = (await db.fetch(_OLDEST_BLOCK))[0][0]
    return block


async def find(db: Reader, blocks: Iterable[int], keys: Iterable[int]) -> dict[int, list[bytes]]:
    """For each block that has any of these terms, their packed records."""
    found = defaultdict(list)
    for block, offsets in await db.fetch(_FIND, blocks=list(blocks), terms=list(keys)):
        found[block].append(offsets)
    return found


async def minutes(db: Reader, blocks: Iterable[int]) -> dict[int, Minutes]:
    rows = await db.fetch(_SUMMARIES, blocks=list(blocks))
    return {block: _decode_minutes(summary) for block, summary in rows}


async def add_terms(db: Writer, block: int, terms: Sequence[tuple[int, bytes]]) -> None:
    """Terms come in order of key, so those that another worker has written can be left out."""
    last = (await db.fetch(_LAST_TERM, block=block))[0][0]
    rows = [(block, key, packed) for key, packed in terms if last is None or key > last]
    await db.insert(schema.ledger_terms, rows)


async def add_block(db: Writer, block: int, minutes: Minutes) -> None:
    await db.insert(schema.ledger_blocks, [(block, msgspec.json.encode(minutes).decode())])


async def remove_through(db: Writer, block: int) -> None:
    for query in _REMOVE:
        await db.fetch(query, block=block)
