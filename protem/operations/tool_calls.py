"""What the MCP proxy asks of the store, besides decisions and requests."""

from protem.domain.access import Admitted
from protem.domain.delegation import OPEN, Delegation
from protem.operations import delegations
from protem.operations.context import Caller, Context
from protem.store import decisions


async def standing_request(ctx: Context, seen: Admitted) -> Delegation | None:
    """The newest request for these very arguments, if it is open or its denial still stands.

    A model retries without knowing that each new request pages someone, so a denial stands for as
    long as a request would have waited.
    """
    candidates = (await decisions.candidates(ctx.store, [seen.key]))[seen.key]
    call = ("grant", seen.resource, seen.call.args_digest)
    same = next((c for c in candidates if (c.kind, c.resource, c.args_digest) == call), None)
    if same is None:
        return None
    d, view = await delegations.current(ctx, same.id)
    stands_until = d.due_at + ctx.settings.pending_seconds * 1000
    return d if d.status in OPEN or (d.status == "denied" and view.now < stands_until) else None


async def give_up(ctx: Context, caller: Caller, call_id: str) -> None:
    """From now on no replica allows the caller's call with this id."""
    key = decisions.claim_key(caller.name, call_id)
    async with ctx.change(caller) as change:
        if not await decisions.claimed(change.db, [key]):
            await decisions.claim(change.db, {key: change.tx.seq})
