"""Applying the organisation file."""

import asyncio
from dataclasses import asdict, dataclass, replace

from protem.domain import orgfile
from protem.domain.delegation import Delegation
from protem.domain.errors import Conflict, Invalid
from protem.domain.organisation import ADMIN, AUDIT, PROTEM, SERVICE_PREFIX, Organisation
from protem.domain.record import Record, hash_of
from protem.operations.context import Caller, Context, require
from protem.operations.revocation import end_all, unbacked
from protem.store import organisation, tokens
from protem.store.database import Reader

# The record of a large change names this many entries. The store keeps every applied file whole.
_MOST_RECORDED = 100


@dataclass(frozen=True, slots=True)
class Plan:
    changes: list[orgfile.Change]
    ends: list[tuple[Delegation, str]]


async def stored_document(db: Reader) -> tuple[int | None, str | None]:
    seq = await organisation.newest(db)
    return seq, None if seq is None else await organisation.document(db, seq)


async def show(ctx: Context, caller: Caller) -> str:
    """The file in force, as JSON, which `apply` reads too."""
    require((await ctx.view()).org, caller, "lacks_admin_scope", ADMIN, AUDIT)
    return (await stored_document(ctx.store))[1] or "{}"


async def require_admin(ctx: Context, caller: Caller) -> None:
    require((await ctx.view()).org, caller, "lacks_admin_scope", ADMIN)


async def apply(ctx: Context, caller: Caller | None, data: bytes, *, dry_run: bool = False) -> Plan:
    """Without a caller it is done by whoever runs Protem, who could write to the store anyway."""
    if caller:
        await require_admin(ctx, caller)
    base, before = await stored_document(ctx.store)
    # A large file takes a second to read, and decisions go on meanwhile.
    document, org, changes = await asyncio.to_thread(_read, data, before)
    by = caller.name if caller else PROTEM

    async with ctx.change(caller) as change:
        if await organisation.newest(change.db) != base:
            raise Conflict("applied_meanwhile", "Another file was applied just now. Apply again.")
        org = replace(org, suspended=change.org.suspended)
        if caller:
            require(change.org, caller, "lacks_admin_scope", ADMIN)
            await _refuse_lockout(change.db, change.now, change.org, org)
        if document == before:
            return Plan([], [])
        ends = await unbacked(change.db, change.now, org)
        if not dry_run:
            detail = {
                "sha256": hash_of(document.encode()),
                "changed": len(changes),
                "changes": [_brief(entry) for entry in changes[:_MOST_RECORDED]],
            }
            seq = change.append(Record(event="organisation_applied", by=by, detail=detail))
            await organisation.add(change.db, seq, document)
            # Whoever is later given one of these names must not inherit its tokens or its key.
            gone = _gone(change.org, org)
            await tokens.revoke_all_of(change.db, gone, change.now)
            await organisation.forget_keys(change.db, gone)
            await end_all(change, ends, by)
            change.tx.outdate_organisation()
        return Plan(changes, [(d, cause) for d, cause in ends if d.is_open])


def _read(data: bytes, before: str | None) -> tuple[str, Organisation, list[orgfile.Change]]:
    file = orgfile.parse(data)
    changes = orgfile.difference(orgfile.load(before) if before else None, file)
    return file.to_json(), orgfile.build(file), changes


def _brief(entry: orgfile.Change) -> dict[str, object]:
    return asdict(entry) | {"details": [detail[:200] for detail in entry.details[:10]]}


def _gone(before: Organisation, after: Organisation) -> list[str]:
    names = (*before.people, *before.agents, *(SERVICE_PREFIX + name for name in before.services))
    return [name for name in names if before.kind_of(name) != after.kind_of(name)]


async def _refuse_lockout(db: Reader, now: int, before: Organisation, after: Organisation) -> None:
    admins = [name for name in after.people if name in before.people and after.holds(name, ADMIN)]
    if not await tokens.holders(db, admins, now):
        current = ", ".join(sorted(name for name in before.people if before.holds(name, ADMIN)))
        raise Invalid(
            "would_lock_out",
            f"With this file nobody who has a token would hold {ADMIN}. Keep one of today's "
            f"administrators ({current}) in it until you have issued the new one a token.",
        )
