"""Asking for a delegation."""

import math
import secrets
from dataclasses import replace

from protem.domain import access, arguments, resources
from protem.domain.delegation import Delegation, HeldRequest, Terms
from protem.domain.errors import Forbidden, Invalid, TooMany
from protem.domain.messages.delegations import DEFAULT_TTL_SECONDS, DelegationRequest
from protem.domain.record import Record
from protem.operations.change import Change
from protem.operations.context import Caller, Context
from protem.operations.limits import check_lengths
from protem.settings import Settings
from protem.store import delegations, organisation


async def request(
    ctx: Context,
    caller: Caller,
    body: DelegationRequest,
    *,
    held: HeldRequest | None = None,
    held_digest: str | None = None,
) -> tuple[Delegation, bool]:
    """The delegation, and whether it is new. With `held` it is a hold, which is never merged."""
    check_lengths(ctx.settings, dict(body))
    bound = None
    if body.arguments is not None:
        bound = arguments.canonical(body.arguments, ctx.settings.max_arguments_depth)
    async with ctx.change(caller) as change:
        try:
            d = await _draft(ctx.settings, change, caller, body, bound)
        except Forbidden as error:
            # Raised once the record of it is on disk.
            refusal = error
            change.append(_refused(change, caller, body, error))
        else:
            if held:
                deadline = change.now + round(ctx.settings.egress_approval_timeout * 1000)
                d = replace(
                    d, kind="hold", args_digest=held_digest, deadline=deadline, due_at=deadline
                )
            return await _open(ctx.settings, change, d, body.idempotency_key, held)
    raise refusal


async def _draft(
    settings: Settings, change: Change, caller: Caller, body: DelegationRequest, bound: str | None
) -> Delegation:
    org, actor = change.org, body.actor_name
    if not org.speaks_for(caller.name, actor):
        raise Forbidden(
            "actor_mismatch", f"Only {actor}, or a broker that serves it, may ask in its name."
        )
    service_name = resources.service_of(body.resource)
    if service_name not in org.services:
        resources.normalise(body.resource, service_name)
    subject, service = access.reach(org, actor, body.on_behalf_of, service_name)
    action = access.standing(org, actor, subject, service, body.action).action
    resource = resources.normalise_pattern(body.resource, service.name)

    ttl_seconds = body.ttl_seconds or min(DEFAULT_TTL_SECONDS, action.max_ttl_seconds)
    if action.free:
        raise Invalid("no_grant_needed", f"{action.name} needs no approval. Call it.")
    if ttl_seconds > action.max_ttl_seconds:
        raise Invalid(
            "ttl_too_long", f"ttlSeconds may be {action.max_ttl_seconds} at most for {action.name}."
        )
    if service.enforced_by == "resource" and not await organisation.did_of(change.db, actor):
        raise Invalid(
            "not_enrolled",
            f"{service.name} asks agents to prove that they hold their key, and {actor} has none. "
            f"An administrator can run `protem agent enrol {actor}`.",
        )
    deadline = change.now + round(settings.pending_seconds * 1000)
    return Delegation(
        id=f"dlg-{secrets.token_hex(8)}",
        ordinal=0,
        kind="grant",
        actor=actor,
        requester=caller.name,
        subject=subject,
        task=body.task,
        service=service.name,
        action=action.name,
        requested=Terms(resource, ttl_seconds, body.max_uses),
        arguments=bound,
        args_digest=None if bound is None else arguments.digest_of_canonical(bound),
        reason=body.reason,
        approvals_required=action.approvers,
        created_at=change.now,
        deadline=deadline,
        due_at=deadline,
    )


async def _open(
    settings: Settings, change: Change, d: Delegation, key: str | None, held: HeldRequest | None
) -> tuple[Delegation, bool]:
    if key and (earlier := await delegations.by_request_key(change.db, d.actor, key)):
        if delegations.fingerprint(earlier) != delegations.fingerprint(d):
            raise Invalid(
                "idempotency_key_reused",
                f"This idempotencyKey belongs to {earlier.id}, which asked for something else. "
                "Use a new key for each request.",
            )
        return await change.expire_if_due(earlier), False

    cooldown = round(settings.denial_cooldown_seconds * 1000)
    alike = await delegations.like(change.db, d, after=change.now - cooldown)
    same = None if held else next((o for o in alike if _waits_for(o, d, change.now)), None)
    if same is None:
        _refuse_during_cooldown(alike, change.now - cooldown)
        await _refuse_past_cap(settings, change, d.actor)
    opened = same or await change.add(
        d,
        held,
        kind=d.kind,
        note=d.reason,
        ttlSeconds=d.requested.ttl_seconds,
        maxUses=d.requested.max_uses,
        argsDigest=d.args_digest,
        requestSha256=held.sha256() if held else None,
        approvalsRequired=d.approvals_required,
    )
    if key:
        await delegations.add_request_key(change.db, opened, key)
    return opened, same is None


def _waits_for(other: Delegation, d: Delegation, now: int) -> bool:
    return other.status == "pending" and now < other.due_at and other.requested == d.requested


def _refuse_during_cooldown(alike: list[Delegation], since: int) -> None:
    if denied := [other for other in alike if other.status == "denied"]:
        last = max(denied, key=lambda other: other.due_at)
        seconds = math.ceil((last.due_at - since) / 1000)
        raise TooMany(
            "recently_denied",
            f"{last.ended_by} has just denied this as {last.id}. "
            f"Ask for something else, or wait {seconds} s.",
            seconds,
        )


async def _refuse_past_cap(settings: Settings, change: Change, actor: str) -> None:
    pending, first_due = await delegations.pending_of(change.db, actor, change.now)
    if pending >= settings.max_pending:
        raise TooMany(
            "too_many_pending",
            f"{actor} already has {pending} requests waiting. Withdraw one, or wait for an answer.",
            min(30, math.ceil((first_due - change.now) / 1000)),
        )


def _refused(change: Change, caller: Caller, body: DelegationRequest, error: Forbidden) -> Record:
    speaks = change.org.speaks_for(caller.name, body.actor_name)
    return Record(
        event="request_refused",
        by=caller.name,
        actor=body.actor_name if speaks else caller.name,
        subject=body.on_behalf_of,
        task=body.task,
        action=body.action,
        resource=body.resource,
        reason=error.code,
    )
