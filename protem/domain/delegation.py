"""The delegation record."""

import hashlib
from dataclasses import dataclass
from typing import Literal

import msgspec

Status = Literal["pending", "approved", "denied", "expired", "revoked"]
EndReason = Literal["ttl", "unanswered", "used_up", "revoked", "withdrawn", "cascade"]
DelegationKind = Literal["grant", "hold"]

OPEN: tuple[Status, ...] = ("pending", "approved")


@dataclass(frozen=True, slots=True)
class Terms:
    """What an approver may narrow."""

    resource: str
    ttl_seconds: int
    max_uses: int | None


@dataclass(frozen=True, slots=True)
class Vote:
    approver: str
    at: int
    terms: Terms
    token_issued_by: str
    """Who vouched for the approver: an administrator, or their own name after an OIDC sign-in."""


@dataclass(frozen=True, slots=True)
class HeldRequest:
    """An HTTP request that waits in the proxy, as it will be forwarded."""

    method: str
    path: str
    query: str
    headers: tuple[tuple[str, str], ...]
    body: bytes

    def sha256(self) -> str:
        """Stands for it in the ledger: a JSON array of the first four fields, then the body."""
        head = msgspec.json.encode((self.method, self.path, self.query, self.headers))
        digest = hashlib.sha256(head)
        digest.update(self.body)
        return digest.hexdigest()


@dataclass(frozen=True, slots=True, kw_only=True)
class Delegation:
    id: str
    """Also the id of its workflow."""
    ordinal: int
    """The place of its request in the ledger."""
    kind: DelegationKind
    actor: str
    requester: str
    subject: str
    task: str
    service: str
    action: str
    requested: Terms
    arguments: str | None
    """In RFC 8785 form. A hold keeps its request apart, as a `HeldRequest`."""
    args_digest: str | None
    reason: str
    approvals_required: int
    created_at: int
    deadline: int

    status: Status = "pending"
    due_at: int
    """When it stops having any effect: the deadline, then `notAfter`, then the moment it ended.

    A used-up grant keeps its `notAfter` here, because its last call may still be streaming.
    """
    votes: tuple[Vote, ...] = ()
    not_after: int | None = None
    vc_jti: str | None = None
    status_slot: int | None = None
    end_reason: EndReason | None = None
    ended_at: int | None = None
    ended_by: str | None = None
    end_note: str | None = None
    changed_seq: int = 0
    """The place in the ledger of its latest change."""
    uses: int = 0
    last_allowed_at: int | None = None

    @property
    def terms(self) -> Terms:
        """Each vote fits within the one before, so the last is the narrowest."""
        return self.votes[-1].terms if self.votes else self.requested

    @property
    def is_open(self) -> bool:
        return self.status in OPEN

    @property
    def has_quorum(self) -> bool:
        return len(self.votes) >= self.approvals_required

    @property
    def approvers(self) -> tuple[str, ...]:
        return tuple(vote.approver for vote in self.votes)

    @property
    def approver(self) -> str | None:
        """The person whose answer settled it."""
        if self.status == "denied":
            return self.ended_by
        return self.votes[-1].approver if self.has_quorum else None
