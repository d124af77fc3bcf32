"""The one step of a delegation's workflow: make the transition that the store says is due."""

import uuid

from protem.credentials.credential import Capability, mint
from protem.domain import authority, lifecycle
from protem.domain.delegation import Delegation
from protem.domain.organisation import PROTEM, TEMPORAL
from protem.domain.text import rfc3339
from protem.operations import metrics
from protem.operations.change import Change
from protem.operations.context import Context
from protem.operations.status_lists import free_slot
from protem.store import delegations, issuer, organisation, progress


async def settle(ctx: Context, id: str, *, revoke: bool) -> tuple[Delegation | None, int]:
    """The delegation as it then stands, and the time.

    It trusts nothing from Temporal but the id and a wish to revoke, so a retry, a reset or a
    forged signal can neither make, widen, extend nor bring back a grant.
    """
    async with ctx.change(announce=False) as change:
        # Read under the lock: a status read before it could be one that a revoke has replaced.
        d = await delegations.get(change.db, id)
        if d is None:
            return None, change.now
        d = await change.expire_if_due(d)
        if revoke:
            d = await change.revoke(d, TEMPORAL, None)
        elif lifecycle.may_mint(d, change.now):
            if cause := authority.lost_backing(change.org, d):
                d = await change.revoke(d, PROTEM, cause, cascade=True)
            else:
                d = await make_live(ctx, change, d)
        await progress.mark_caught_up(change.db, d.ordinal)
    return d, change.now


async def make_live(ctx: Context, change: Change, d: Delegation) -> Delegation:
    capability = Capability(
        jti=uuid.uuid4().urn,
        delegation_id=d.id,
        holder_did=await organisation.did_of(change.db, d.actor),
        actor=d.actor,
        subject=d.subject,
        task=d.task,
        action=d.action,
        resource=d.terms.resource,
        args_digest=d.args_digest,
        max_uses=d.terms.max_uses,
        approvers=d.approvers,
        not_before=d.votes[-1].at,
        not_after=d.due_at,
        status_slot=await free_slot(change.db),
    )
    vc = mint(await ctx.keyring.issuer(change.db), capability)
    await issuer.add_credential(change.db, d.ordinal, vc)
    metrics.APPROVAL_SECONDS.observe((change.now - d.created_at) / 1000)
    return await change.save(
        lifecycle.mint(d, capability.jti, capability.status_slot),
        "approved",
        d.approver,
        approvers=d.approvers,
        vcJti=capability.jti,
        notAfter=rfc3339(d.due_at),
        maxUses=d.terms.max_uses,
    )
