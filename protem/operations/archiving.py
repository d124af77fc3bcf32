"""Moving the oldest part of the ledger into a file. What is left verifies from a signed seal."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from protem.credentials import ledger as signed
from protem.domain import blocks, exports
from protem.domain.chain import Broken, Checkpoint
from protem.domain.errors import Conflict, Invalid
from protem.domain.messages.audit import ArchiveRequest
from protem.domain.organisation import PROTEM
from protem.domain.record import Record
from protem.domain.text import rfc3339
from protem.operations import audit, finding, keyring
from protem.operations.context import Context
from protem.operations.pacing import WHOLE_LEDGER, Pace
from protem.store import records, terms
from protem.store.records import Extent

Progress = Callable[[str, int, int], None]
"""It is told what is being done, how much of that is done, and how much there is."""


@dataclass(frozen=True, slots=True)
class Archived:
    first_seq: int
    last_seq: int
    held_back: bool
    """Whether it stops short of what was asked for, before a delegation that is still open."""


async def archive(ctx: Context, path: Path, wanted: ArchiveRequest, progress: Progress) -> Archived:
    """Archive the oldest records into a new file.

    1. Choose where it ends: before the request of the oldest delegation that is still open.
    2. Write the segment, and sync it.
    3. Read the file back, and verify it.
    4. In one transaction, store the seal and append a record of the archive.
    5. Delete the rows. Nothing reads them any more, so this may be cut short and done later.
    """
    # (1)
    extent = await records.extent(ctx.store)
    await _remove(ctx, extent.archived, progress)
    first = extent.archived + 1
    asked = min(wanted.through or extent.size, extent.size)
    if wanted.before:
        asked = await finding.first_at(ctx.store, wanted.before, first, asked) - 1
    in_effect = await records.first_in_effect(ctx.store, (await ctx.view()).now)
    last = min(asked, in_effect - 1) if in_effect else asked
    if last < first:
        cause = "belongs to a delegation that is still open" if asked >= first else "is newer"
        raise Conflict("nothing_to_archive", f"Record {first}, the oldest there is, {cause}.")
    rows = await records.at(ctx.store, [last])
    head = rows[0][2].decode(errors="replace") if rows else ""
    segment = Extent(last, head, last, extent.archived, extent.seal)

    _create(path)
    try:
        # (2)
        await _write(ctx, segment, path, progress)
        # (3)
        await _read_back(ctx, segment, path, progress)
    except BaseException as error:
        _discard(path)
        if isinstance(error, OSError):
            raise _unwritable(path, error) from None
        raise

    # (4)
    async with ctx.change() as change:
        await finding.refuse_if_archived_since(change.db, extent.archived)
        sealed = Checkpoint(1, last, head, rfc3339(change.now), [])
        seal = signed.sign(await ctx.keyring.issuer(change.db), sealed, signed.SEAL)
        await records.add_archive(change.db, first, last, head, seal)
        detail = {"firstSeq": first, "lastSeq": last, "lastHash": head}
        change.append(Record(event="archived", by=PROTEM, detail=detail))

    # (5)
    await _remove(ctx, last, progress)
    return Archived(first, last, held_back=last < asked)


def _create(path: Path) -> None:
    """Never over an existing file, which could be the only copy of an earlier segment."""
    try:
        path.touch(mode=0o600, exist_ok=False)
    except OSError as error:
        raise _unwritable(path, error) from None


def _discard(path: Path) -> None:
    path.unlink(missing_ok=True)


def _unwritable(path: Path, error: OSError) -> Invalid:
    return Invalid(
        "cannot_write", f"Nothing was archived. {path}: {error.strerror}. Name another file."
    )


async def _write(ctx: Context, segment: Extent, path: Path, progress: Progress) -> None:
    done = 0
    with path.open("wb") as file:
        async for chunk in audit.segment(ctx, segment):
            file.write(chunk)
            done += chunk.count(b"\n")
            progress("Writing", done, segment.size - segment.archived)
        file.flush()
        os.fsync(file.fileno())
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


async def _read_back(ctx: Context, segment: Extent, path: Path, progress: Progress) -> None:
    verifier = signed.Verifier(await keyring.did_document(ctx.store))
    with path.open("rb") as file:
        lines = exports.watched(
            exports.lines_of(file), lambda seq: progress("Verifying", seq, segment.size)
        )
        try:
            verifier.read_export(lines, path.name)
        except Broken as broken:
            raise Conflict(
                "ledger_broken",
                f"Nothing was archived, because the segment does not verify. {broken} "
                "Run `protem audit verify`.",
            ) from None
    chain = verifier.chain
    if (chain.start, chain.size, chain.head) != (segment.archived, segment.size, segment.head):
        raise Conflict("file_replaced", f"Nothing was archived: {path} was replaced meanwhile.")


async def _remove(ctx: Context, through: int, progress: Progress) -> None:
    pace = Pace(ctx.store, WHOLE_LEDGER)
    first = await records.first_row(ctx.store)
    for low in range(first, through + 1, records.SLICE):
        high = min(low + records.SLICE - 1, through)
        async with ctx.change() as change:
            await records.remove_through(change.db, high)
        progress("Removing", high - first + 1, through - first + 1)
        await pace.rest()
    for block in range(await terms.oldest_block(ctx.store) or 0, (through + 1) // blocks.SIZE):
        async with ctx.change() as change:
            await terms.remove_through(change.db, block)
        await pace.rest()
