"""Asking whether a call would pass, without spending a use."""

from protem.domain import resources
from protem.domain.access import Call
from protem.domain.errors import Forbidden
from protem.domain.messages.delegations import Check, CheckResult, moment
from protem.operations.context import Context
from protem.operations.decisions import UNCONFIRMED, unconfirmed
from protem.operations.limits import check_lengths


async def check(
    ctx: Context, secret: bytes, asked: Check, call_id: str | None = None
) -> CheckResult:
    check_lengths(ctx.settings, dict(asked))
    call = Call(
        via="check",
        task=asked.task,
        service=resources.service_of(asked.resource),
        action=asked.action,
        resource=asked.resource,
        actor=asked.actor,
        subject=asked.on_behalf_of,
        args_digest=asked.args_digest,
        call_id=call_id,
    )
    decision = await ctx.decider.decide(secret, call, counted=True)
    verdict = decision.verdict
    if verdict is UNCONFIRMED:
        raise unconfirmed()
    if verdict.reason == "actor_mismatch":
        raise Forbidden("actor_mismatch", f"This token may not ask about {asked.actor}.")
    grant = verdict.grant if verdict.allow else None
    return CheckResult(
        ok=grant is not None,
        reason=None if grant else verdict.reason or "no_delegation",
        vc_jti=grant.vc_jti if grant else None,
        not_after=moment(grant.due_at if grant else None),
        allow=verdict.allow,
        needs_approval=verdict.needs_approval,
        subject=decision.seen.subject,
        delegation_id=verdict.grant.id if verdict.grant else None,
    )
