"""Taking authority away. It is done when the store has it: none of this waits for Temporal."""

from collections.abc import Iterable

from protem.domain import authority
from protem.domain.delegation import Delegation
from protem.domain.errors import Forbidden
from protem.domain.messages.delegations import Cascade, Revocation
from protem.domain.organisation import OPERATE, Organisation
from protem.operations.change import Change, no_such_delegation
from protem.operations.context import Caller, Context, require
from protem.operations.limits import check_lengths
from protem.store import delegations
from protem.store.database import Reader


async def revoke(ctx: Context, caller: Caller, body: Revocation) -> Delegation:
    check_lengths(ctx.settings, dict(body))
    async with ctx.change(caller) as change:
        if body.id is not None:
            d = await delegations.get(change.db, body.id)
        else:
            d = await delegations.by_jti(change.db, body.vc_jti or "")
        if d is None:
            raise no_such_delegation()
        if not authority.may_revoke(change.org, caller.name, d):
            raise Forbidden(
                "may_not_revoke",
                "Only its holder, requester or subject, an eligible approver or an operator "
                "may revoke a delegation.",
            )
        return await change.revoke(await change.expire_if_due(d), caller.name, body.reason)


async def cascade(ctx: Context, caller: Caller, body: Cascade) -> int:
    """Returns how many grants and pending requests it ended."""
    check_lengths(ctx.settings, dict(body))
    equal = body.model_dump(include={"task", "actor", "subject"}, exclude_none=True)
    async with ctx.change(caller) as change:
        if caller.name in change.org.agents and body.task is not None:
            equal["actor"] = caller.name
        else:
            require(change.org, caller, "lacks_operate_scope", OPERATE)
        found = await delegations.in_effect(change.db, change.now, **equal)
        chosen = (d for d in found if body.approver in (None, *d.approvers))
        return await end_all(change, ((d, body.reason) for d in chosen), caller.name)


async def unbacked(db: Reader, now: int, org: Organisation) -> list[tuple[Delegation, str]]:
    """What is in effect and could not be under `org`, each with the cause."""
    causes = ((d, authority.lost_backing(org, d)) for d in await delegations.in_effect(db, now))
    return [(d, cause) for d, cause in causes if cause]


async def end_all(change: Change, endings: Iterable[tuple[Delegation, str | None]], by: str) -> int:
    ended = 0
    for d, note in endings:
        ended += d.is_open
        await change.revoke(d, by, note, cascade=True)
    return ended
