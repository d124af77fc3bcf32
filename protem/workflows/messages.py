"""What passes through Temporal, and so stays in its histories.

It never holds a token, a credential, a call's arguments or anyone's reason.
"""

from dataclasses import dataclass, field
from typing import Literal, Self

from protem.domain.channels import Event
from protem.domain.delegation import OPEN, Delegation
from protem.domain.text import rfc3339

WORKFLOW = "DelegationWorkflow"
SETTLE = "settle"
NOTIFY = "notify"
NOTIFY_SECONDS = 20

Signal = Literal["approve", "deny", "revoke", "refresh"]


@dataclass(frozen=True)
class Settle:
    delegation_id: str
    revoke: bool


@dataclass(frozen=True)
class Notify:
    delegation_id: str
    event: Event
    channel: str
    """Its name. Its address is a secret, which only the worker has."""


@dataclass(frozen=True)
class State:
    """The stored delegation, as its workflow last read it."""

    status: str
    end_reason: str | None
    ended_by: str | None
    actor: str
    subject: str
    task: str
    action: str
    resource: str
    approvers: list[str]
    approvals_required: int
    due_at: str
    due_in_ms: int
    """By the store's clock, which is the one that counts."""
    notices: list[Notify] = field(default_factory=list)
    """What this status calls for. A replay reads it here, and so needs no notices file."""

    @classmethod
    def of(cls, d: Delegation, now: int) -> Self:
        return cls(
            status=d.status,
            end_reason=d.end_reason,
            ended_by=d.ended_by,
            actor=d.actor,
            subject=d.subject,
            task=d.task,
            action=d.action,
            resource=d.terms.resource,
            approvers=list(d.approvers),
            approvals_required=d.approvals_required,
            due_at=rfc3339(d.due_at),
            due_in_ms=d.due_at - now,
        )

    @property
    def is_open(self) -> bool:
        return self.status in OPEN
