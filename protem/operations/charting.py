"""Counting decisions by time, from the index alone wherever a block has one."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from itertools import groupby, pairwise

from protem.domain import blocks, search
from protem.domain.blocks import Minutes
from protem.domain.search import Clause
from protem.operations import finding, indexing
from protem.operations.pacing import SEARCHES, Pace
from protem.store import terms
from protem.store.database import Reader

_OUTCOMES = {allow: blocks.key_of(search.term("allow", allow)) for allow in (True, False)}


async def count(
    db: Reader, clauses: Sequence[Clause], low: int, high: int, minutes_each: int
) -> Counter[tuple[int, bool]]:
    """How many decisions fit, by bucket and verdict. Bucket 0 begins at the epoch."""
    counts = Counter[tuple[int, bool]]()
    async for minutes, allow, bits in _decisions(db, clauses, low, high):
        buckets = groupby(minutes, key=lambda pair: pair[0] // minutes_each)
        starts = [(bucket, next(pairs)[1]) for bucket, pairs in buckets]
        for (bucket, first), (_, end) in pairwise([*starts, (0, blocks.SIZE)]):
            counts[bucket, allow] += (bits & blocks.span(0, first, end - 1)).bit_count()
    return counts


async def _decisions(
    db: Reader, clauses: Sequence[Clause], low: int, high: int
) -> AsyncIterator[tuple[Minutes, bool, int]]:
    keys, pace = finding.keys_of(clauses), Pace(db, SEARCHES)
    tail = await terms.first_unindexed(db) * blocks.SIZE
    for some in finding.in_groups(finding.blocks_of(low, min(high, tail - 1)), keys):
        fitting = await finding.narrow(db, {b: blocks.span(b, low, high) for b in some}, keys)
        minutes = await terms.minutes(db, fitting)
        for allow, key in _OUTCOMES.items():
            for block, bits in (await finding.narrow(db, fitting, [[key]])).items():
                yield minutes.get(block, []), allow, bits
        await pace.rest()

    searched = {"allow", *(field for clause in clauses for field, _ in clause)}
    for block in finding.blocks_of(max(low, tail), high):
        builder = await indexing.read_block(db, block, pace.rest)
        packed, bits = dict(builder.terms(searched)), blocks.span(block, low, high)
        for clause in keys:
            bits &= blocks.union(packed.get(key, b"") for key in clause)
        for allow, key in _OUTCOMES.items():
            yield builder.minutes, allow, bits & blocks.union([packed.get(key, b"")])
