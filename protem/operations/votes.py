"""Approving and denying. Every surface comes through here, so one rule holds for all."""

from collections.abc import Awaitable, Callable

from protem.domain import authority, lifecycle
from protem.domain.authority import Ruling
from protem.domain.delegation import Delegation, Vote
from protem.domain.errors import Forbidden
from protem.domain.messages.delegations import Approval, Denial
from protem.operations.change import Change, record_of
from protem.operations.context import Caller, Context
from protem.operations.delegations import wait_until
from protem.operations.limits import check_lengths
from protem.store import delegations

MINT_WAIT_SECONDS = 5


async def approve(ctx: Context, caller: Caller, id: str, body: Approval) -> Delegation:
    """If this returns a pending delegation that has its quorum, the mint is still to come."""

    async def vote(change: Change, d: Delegation) -> Delegation:
        if d.status != "pending":
            raise lifecycle.already_decided(d)
        if caller.name in d.approvers:
            return d
        terms = lifecycle.narrow(d, body.resource, body.ttl_seconds, body.max_uses)
        d = lifecycle.add_vote(d, Vote(caller.name, change.now, terms, caller.issued_by))
        await delegations.add_answer(change.db, d, caller.name)
        return await change.save(
            d,
            "vote",
            caller.name,
            ttlSeconds=terms.ttl_seconds,
            maxUses=terms.max_uses,
            tokenIssuedBy=caller.issued_by,
        )

    d = await _answer(ctx, caller, id, body, vote)
    if not d.has_quorum:
        return d
    return await wait_until(ctx, id, lambda d: d.status != "pending", MINT_WAIT_SECONDS)


async def deny(ctx: Context, caller: Caller, id: str, body: Denial) -> Delegation:
    async def refuse(change: Change, d: Delegation) -> Delegation:
        d = lifecycle.deny(d, caller.name, body.reason, change.now)
        if caller.name not in d.approvers:
            await delegations.add_answer(change.db, d, caller.name)
        return await change.end(d)

    return await _answer(ctx, caller, id, body, refuse)


def may_approve_with(ctx: Context, caller: Caller) -> Ruling:
    """With OIDC on, an administrator must not be able to approve in someone else's name."""
    if ctx.settings.oidc_issuer and caller.issued_by != caller.name:
        return Ruling(
            False,
            "sign_in_required",
            f"{caller.issued_by} issued this token, so it cannot approve. "
            f"Sign in at {ctx.settings.url}/approvals.",
        )
    return authority.ALLOWED


async def _answer(
    ctx: Context,
    caller: Caller,
    id: str,
    body: Approval | Denial,
    act: Callable[[Change, Delegation], Awaitable[Delegation]],
) -> Delegation:
    check_lengths(ctx.settings, dict(body))
    async with ctx.change(caller) as change:
        d = await change.load(id)
        if body.approver in (None, caller.name):
            ruling = authority.decide(change.org, caller.name, d)
        else:
            message = f"This token is {caller.name}'s. Leave `approver` out, or use your own."
            ruling = Ruling(False, "approver_mismatch", message)
        if ruling.allowed and isinstance(body, Approval):
            ruling = may_approve_with(ctx, caller)
        if not ruling.allowed:
            change.append(record_of(d, "vote_refused", caller.name, ruling.reason))
        elif d.is_open:
            return await act(change, d)
    # Raised after the commit, so that the refusal, or an expiry just found, stays on record.
    raise (
        lifecycle.already_decided(d) if ruling.allowed else Forbidden(ruling.reason, ruling.message)
    )
