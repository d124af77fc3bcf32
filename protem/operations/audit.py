"""Reading the ledger. Anyone may search what concerns them; the rest is for those who see all."""

import math
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from protem.credentials import ledger as signed
from protem.domain import blocks, exports
from protem.domain import search as searching
from protem.domain.chain import Broken, Checkpoint, Stored
from protem.domain.errors import Unavailable
from protem.domain.exports import Header
from protem.domain.messages.audit import (
    AuditFilter,
    AuditPage,
    AuditRecord,
    AuditSearch,
    Bucket,
    ExportFormat,
    SignedCheckpoint,
    Verification,
)
from protem.domain.organisation import AUDIT, OPERATE
from protem.domain.search import Clause
from protem.domain.text import rfc3339, to_datetime, to_ms
from protem.operations import charting, finding, keyring
from protem.operations.context import Caller, Context, View, require
from protem.operations.pacing import SEARCHES, WHOLE_LEDGER, Pace
from protem.store import records
from protem.store.records import Extent

# A page ends early, with a cursor, after this many records that its caller may not see.
_MOST_HIDDEN = 20_000
_MOST_MARKS = 1024
_MARK_LENGTH = 16
_MOST_BUCKETS = 60
_BUCKET_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720)
_DAY_MINUTES = 1440


async def search(ctx: Context, caller: Caller, wanted: AuditSearch) -> AuditPage:
    """The records that fit and that the caller may see, newest first."""
    org, extent = (await ctx.view()).org, await records.extent(ctx.store)
    newest = extent.last if wanted.cursor is None else min(extent.last, wanted.cursor - 1)
    low, high = await finding.bounds(ctx.store, wanted, extent.archived + 1, newest)
    clauses = searching.clauses_of(org, wanted)
    if not (sees_all := org.sees_all(caller.name)):
        clauses.append(searching.concerning(org, caller.name))
    visible = finding.sieve(lambda fields: searching.may_see(org, caller.name, fields))

    found: list[Stored] = []
    hidden, cursor, pace = 0, None, Pace(ctx.store, SEARCHES)
    async for rows in finding.find(ctx.store, clauses, low, high, newest_first=True):
        seen = rows if sees_all else visible(rows)
        found += seen
        hidden += len(rows) - len(seen)
        if len(found) > wanted.limit or hidden > _MOST_HIDDEN:
            cursor = (found[wanted.limit - 1] if len(found) > wanted.limit else rows[-1])[0]
            break
        await pace.rest()
    return AuditPage(
        items=[AuditRecord.of(row) for row in found[: wanted.limit]],
        next=None if cursor is None else str(cursor),
        sees_all=sees_all,
        archived_through_seq=(await records.extent(ctx.store)).archived or None,
    )


async def decisions_over_time(ctx: Context, caller: Caller, wanted: AuditFilter) -> list[Bucket]:
    """Allowed and denied calls that fit, in about 60 equal buckets at most, oldest first.

    By default they span the last 24 hours. Only for those who pass `org.sees_all`.
    """
    view = await _view_of_all(ctx, caller)
    end = min(to_ms(wanted.until), view.now + 1) if wanted.until else view.now + 1
    start = max(to_ms(wanted.since) if wanted.since else end - _DAY_MINUTES * blocks.MINUTE, 0)
    if end <= start:
        return []
    least = (end - start) / blocks.MINUTE / _MOST_BUCKETS
    days = math.ceil(least / _DAY_MINUTES) * _DAY_MINUTES
    minutes = next((minutes for minutes in _BUCKET_MINUTES if minutes >= least), days)

    extent = await records.extent(ctx.store)
    within = wanted.model_copy(update={"since": to_datetime(start), "until": to_datetime(end)})
    low, high = await finding.bounds(ctx.store, within, extent.archived + 1, extent.size)
    clauses = searching.clauses_of(view.org, wanted)
    counts = await charting.count(ctx.store, clauses, low, high, minutes)
    width = minutes * blocks.MINUTE
    return [
        Bucket(start=to_datetime(n * width), allowed=counts[n, True], denied=counts[n, False])
        for n in range(start // width, (end - 1) // width + 1)
    ]


async def checkpoint(ctx: Context, caller: Caller) -> SignedCheckpoint:
    """What the ledger's head says now, signed, for an auditor to keep elsewhere."""
    view = await _view_of_all(ctx, caller)
    extent = await records.extent(ctx.store)
    return SignedCheckpoint(
        size=extent.size,
        head=extent.head,
        at=to_datetime(view.now),
        checkpoint=await _signed_head(ctx, extent),
    )


async def verify(ctx: Context, caller: Caller, checkpoint: str | None = None) -> Verification:
    """Read the whole live ledger. Only a saved `checkpoint` shows that it was not rewritten."""
    await _view_of_all(ctx, caller)
    verifier = signed.Verifier(await keyring.did_document(ctx.store), checkpoint)
    extent = await records.extent(ctx.store)
    try:
        verifier.begin(await header_of(ctx, extent))
        async for rows in _paced(ctx, extent, [], extent.archived + 1, extent.last):
            verifier.chain.extend(rows)
        verifier.end()
        verifier.finish()
    except Broken as broken:
        return Verification.of(verifier.chain, broken)
    return Verification.of(verifier.chain)


@dataclass(frozen=True, slots=True)
class Export:
    media_type: str
    file_name: str
    last_seq: int
    """Where the ledger ended when the export began."""
    chunks: AsyncIterator[bytes]


async def export(
    ctx: Context, caller: Caller, wanted: AuditFilter, format: ExportFormat = "jsonl"
) -> Export:
    """The records that fit, oldest first, as they stand now. Any refusal comes before a chunk."""
    view = await _view_of_all(ctx, caller)
    extent = await records.extent(ctx.store)
    header = await header_of(ctx, extent, wanted)
    low, high = await finding.bounds(ctx.store, wanted, extent.archived + 1, extent.last)
    rows = _paced(ctx, extent, searching.clauses_of(view.org, wanted), low, high)
    name = f"ledger-{header.first_seq}-{header.last_seq}{'-filtered' if header.filter else ''}"
    media_type = exports.WRITERS[format].media_type
    return Export(media_type, f"{name}.{format}", extent.last, _written(format, header, rows))


async def segment(ctx: Context, extent: Extent) -> AsyncIterator[bytes]:
    """A whole export that ends where `extent` does."""
    rows = _paced(ctx, extent, [], extent.archived + 1, extent.last)
    async for chunk in _written("jsonl", await header_of(ctx, extent), rows):
        yield chunk


async def header_of(ctx: Context, extent: Extent, wanted: AuditFilter | None = None) -> Header:
    filter = (wanted.given() if wanted else None) or None
    return Header(
        export="protem-ledger",
        version=1,
        first_seq=extent.archived + 1,
        last_seq=extent.last,
        filter=filter,
        seal=extent.seal,
        checkpoint=None if filter else await _signed_head(ctx, extent),
    )


async def _view_of_all(ctx: Context, caller: Caller) -> View:
    view = await ctx.view()
    require(view.org, caller, "lacks_audit_scope", AUDIT, OPERATE)
    return view


async def _signed_head(ctx: Context, extent: Extent) -> str:
    every = max(math.ceil((extent.size - extent.archived) / _MOST_MARKS), 1)
    places = range(extent.archived + every, extent.size, every)
    marks, pace = [], Pace(ctx.store, SEARCHES)
    for start in range(0, len(places), 128):
        for seq, _, hash in await records.at(ctx.store, places[start : start + 128]):
            marks.append((seq, hash[:_MARK_LENGTH].decode(errors="replace")))
        await pace.rest()
    head = Checkpoint(1, extent.size, extent.head, rfc3339((await ctx.view()).now), marks)
    return signed.sign(await ctx.keyring.issuer(ctx.store), head, signed.CHECKPOINT)


async def _paced(
    ctx: Context, extent: Extent, clauses: Sequence[Clause], low: int, high: int
) -> AsyncIterator[Sequence[Stored]]:
    pace = Pace(ctx.store, WHOLE_LEDGER)
    async for rows in finding.find(ctx.store, clauses, low, high):
        await finding.refuse_if_archived_since(ctx.store, extent.archived)
        if ctx.changes.draining:
            raise Unavailable("draining", "This replica is shutting down. Use another.")
        yield rows
        await pace.rest()
    await finding.refuse_if_archived_since(ctx.store, extent.archived)


async def _written(
    format: ExportFormat, header: Header, batches: AsyncIterator[Sequence[Stored]]
) -> AsyncIterator[bytes]:
    writer, count = exports.WRITERS[format], 0
    yield writer.first(header)
    async for rows in batches:
        if rows:
            count += len(rows)
            yield writer.records(rows)
    yield writer.last(header, count)
