"""How a delegation moves between statuses. No function here leads out of an ended one."""

from dataclasses import replace

from protem.domain import resources
from protem.domain.delegation import Delegation, EndReason, Status, Terms, Vote
from protem.domain.errors import Conflict, Forbidden, Invalid
from protem.domain.organisation import PROTEM


def narrow(
    d: Delegation, resource: str | None, ttl_seconds: int | None, max_uses: int | None
) -> Terms:
    """The terms that a vote leaves. What it does not name stays as earlier votes left it."""
    now = d.terms
    try:
        offered = Terms(
            now.resource if resource is None else resources.normalise_pattern(resource, d.service),
            ttl_seconds or now.ttl_seconds,
            max_uses or now.max_uses,
        )
    except Forbidden as error:
        raise Invalid(error.code, error.message) from None
    if not resources.covers(now.resource, offered.resource):
        raise _wider(f"resource must lie within {now.resource}")
    if offered.ttl_seconds > now.ttl_seconds:
        raise _wider(f"ttlSeconds may be {now.ttl_seconds} at most")
    if now.max_uses and max_uses and max_uses > now.max_uses:
        raise _wider(f"maxUses may be {now.max_uses} at most")
    return offered


def _wider(rule: str) -> Invalid:
    return Invalid("wider_than_requested", f"An approval can only narrow a request: {rule}.")


def add_vote(d: Delegation, vote: Vote) -> Delegation:
    """The deciding vote starts the grant's clock, however long minting then takes."""
    if d.status != "pending" or d.has_quorum:
        raise already_decided(d)
    d = replace(d, votes=(*d.votes, vote))
    return replace(d, due_at=vote.at + vote.terms.ttl_seconds * 1000) if d.has_quorum else d


def deny(d: Delegation, by: str, note: str | None, now: int) -> Delegation:
    if d.status != "pending":
        raise already_decided(d)
    return _end(d, "denied", None, by, note, now)


def already_decided(d: Delegation) -> Conflict:
    status = "approved" if d.is_open else d.status
    advice = "Revoke it to take it back" if d.is_open else "The agent has to ask again"
    return Conflict("already_decided", f"{d.id} is already {status}. {advice}.")


def may_mint(d: Delegation, now: int) -> bool:
    return d.status == "pending" and d.has_quorum and now < d.due_at


def mint(d: Delegation, vc_jti: str, status_slot: int) -> Delegation:
    return replace(d, status="approved", not_after=d.due_at, vc_jti=vc_jti, status_slot=status_slot)


def is_due(d: Delegation, now: int) -> bool:
    return d.is_open and d.due_at <= now


def expire(d: Delegation) -> Delegation:
    return _end(d, "expired", "ttl" if d.has_quorum else "unanswered", PROTEM, None, d.due_at)


def use_up(d: Delegation, now: int) -> Delegation:
    return replace(_end(d, "expired", "used_up", PROTEM, None, now), due_at=d.due_at)


def revoke(d: Delegation, by: str, note: str | None, now: int, *, cascade: bool) -> Delegation:
    """End an open delegation. Of a used-up one, only cut short the call that may still run."""
    if not d.is_open:
        return replace(d, due_at=min(d.due_at, now))
    reason: EndReason = "withdrawn" if d.status == "pending" else "revoked"
    return _end(d, "revoked", "cascade" if cascade else reason, by, note, now)


def _end(
    d: Delegation, status: Status, reason: EndReason | None, by: str, note: str | None, at: int
) -> Delegation:
    return replace(
        d, status=status, end_reason=reason, ended_by=by, end_note=note, ended_at=at, due_at=at
    )
