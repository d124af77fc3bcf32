"""Making a store safe that has gone back in time, and so may have lost a revoke."""

from dataclasses import dataclass
from pathlib import Path

from protem.domain.organisation import PROTEM, Organisation
from protem.domain.record import Record
from protem.domain.text import rfc3339
from protem.operations.change import Change
from protem.operations.revocation import end_all
from protem.store import copies, delegations, ledger, progress, restoring
from protem.store.opening import migrate, open_database

_NOTE = "The database was restored to an earlier state."


@dataclass(frozen=True, slots=True)
class Restored:
    last_seq: int
    """The newest record that survived."""
    last_at: int
    ended: int
    tokens_revoked: int


async def restore(url: str, backup: Path | None, *, keep_tokens: bool) -> Restored:
    """Without `backup`, the database is one that was brought back by other means."""
    if backup is not None:
        await copies.load(url, backup)
    await migrate(url, marked=True)
    store = await open_database(url, marked=True)
    try:
        # The mark goes in the transaction that ends everything, so no interruption parts them.
        async with ledger.transaction(store) as tx:
            restored = await _end_everything(Change(tx, Organisation()), keep_tokens)
            await tx.db.fetch(restoring.CLEAR_MARK)
    finally:
        await store.close()
    return restored


async def _end_everything(change: Change, keep_tokens: bool) -> Restored:
    tx, db = change.tx, change.db
    last_seq, last_at = tx.seq, await restoring.last_at(db)
    for d in await delegations.get_many(db, list(await progress.open_ids(db))):
        await change.expire_if_due(d)
    in_effect = await delegations.in_effect(db, change.now)
    ended = await end_all(change, ((d, _NOTE) for d in in_effect), PROTEM)
    purposes = ["session", "link"] if keep_tokens else ["session", "link", "api"]
    revoked = await restoring.revoke_tokens(db, purposes, change.now)
    detail = {
        "lastSeq": last_seq,
        "lastAt": rfc3339(last_at),
        "ended": ended,
        "tokensRevoked": revoked,
        "apiTokensKept": keep_tokens,
    }
    change.append(Record(event="restored", by=PROTEM, detail=detail))
    # A process that outlived the restore remembers by these counters. The clock is past any
    # value that they have had, so what it remembers can never pass for current again.
    tx.generation = tx.org_version = change.now
    return Restored(last_seq, last_at, ended, revoked)
