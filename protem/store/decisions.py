"""What a batch of decisions reads and writes, besides the ledger."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from sqlalchemy import bindparam, select, update

from protem.domain.access import Candidate, GrantKey
from protem.store import schema
from protem.store.database import Query, Reader, Writer, one_of
from protem.store.delegations import WITH_USES, c
from protem.store.keys import key_of

_uses = schema.uses.c
_claims = schema.claimed_calls.c

_CANDIDATES = Query(
    select(
        c.match_key,
        *(_uses["count"] if name == "uses" else c[name] for name in Candidate.__struct_fields__),
    )
    .select_from(WITH_USES)
    .where(one_of(c.match_key, "keys"))
)
_SPEND = Query(
    update(schema.uses)
    .where(one_of(_uses.ordinal, "ordinals"))
    .values(count=_uses["count"] + bindparam("times"), last_at=bindparam("now"))
)
_CLAIMED = Query(select(_claims.key).where(one_of(_claims.key, "keys")))


async def candidates(db: Reader, keys: Collection[GrantKey]) -> dict[GrantKey, list[Candidate]]:
    """The delegations with each key, newest first."""
    found: dict[GrantKey, list[Candidate]] = {key: [] for key in keys}
    if found:
        lists = {key_of(*key): delegations for key, delegations in found.items()}
        for match_key, *values in await db.fetch(_CANDIDATES, keys=list(lists)):
            lists[match_key].append(Candidate(*values))
        for delegations in found.values():
            delegations.sort(key=lambda candidate: -candidate.ordinal)
    return found


async def spend(db: Writer, times_by_ordinal: Mapping[int, int], now: int) -> None:
    ordinals = defaultdict(list)
    for ordinal, times in times_by_ordinal.items():
        ordinals[times].append(ordinal)
    for times, some in ordinals.items():
        await db.fetch(_SPEND, ordinals=some, times=times, now=now)


def claim_key(actor: str, call_id: str) -> str:
    return key_of(actor, call_id)


async def claimed(db: Reader, keys: list[str]) -> set[str]:
    return {row[0] for row in await db.fetch(_CLAIMED, keys=keys)} if keys else set()


async def claim(db: Writer, seq_by_key: Mapping[str, int]) -> None:
    await db.insert(schema.claimed_calls, list(seq_by_key.items()))
