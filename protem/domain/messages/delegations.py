"""Asking for, deciding on and ending delegations."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from protem.domain.arguments import DIGEST, parse_canonical
from protem.domain.delegation import Delegation, DelegationKind, EndReason, Status, Terms
from protem.domain.messages import (
    Body,
    Count,
    DecodedName,
    Message,
    Name,
    Note,
    PersonName,
    Resource,
)
from protem.domain.text import to_datetime

DEFAULT_TTL_SECONDS = 300


def _not_blank(reason: str) -> str:
    if reason.isspace():
        raise ValueError("must tell approvers why")
    return reason


class DelegationRequest(Body):
    actor_name: Name = Field(description="The caller, or an agent that the caller brokers for.")
    task: Name = Field(description="The piece of work that the grant is for, such as a ticket id.")
    action: Name
    resource: Resource = Field(description="`<service>:/<path>`. A final `/*` covers all below.")
    reason: Annotated[Note, StringConstraints(min_length=1), AfterValidator(_not_blank)] = Field(
        description="Shown to approvers as the agent's claim."
    )
    ttl_seconds: Count | None = Field(
        default=None, description="300 by default, or the action's longest if that is shorter."
    )
    on_behalf_of: PersonName | None = Field(default=None, description="The owner by default.")
    max_uses: Count | None = Field(default=None, description="Unlimited by default.")
    arguments: dict[str, Any] | None = Field(
        default=None, description="If given, the grant fits only a call with these arguments."
    )
    idempotency_key: Name | None = Field(
        default=None, description="Asking again with it returns this delegation, in any status."
    )


class Approval(Body):
    approver: PersonName | None = Field(default=None, description="If given, must be the caller.")
    resource: Resource | None = Field(default=None, description="A narrower resource.")
    ttl_seconds: Count | None = Field(default=None, description="A shorter time.")
    max_uses: Count | None = Field(default=None, description="Fewer uses.")


class Denial(Body):
    approver: PersonName | None = Field(default=None, description="If given, must be the caller.")
    reason: Note | None = Field(default=None, description="The agent can read it.")


class Revocation(Body):
    vc_jti: Name | None = None
    id: Name | None = None
    reason: Note | None = None

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.vc_jti is None) == (self.id is None):
            raise ValueError("give either vcJti or id")
        return self


class Cascade(Body):
    task: Name | None = None
    actor: Name | None = None
    subject: PersonName | None = None
    approver: PersonName | None = None
    all: Literal[True] | None = None
    reason: Note | None = None

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        given = (self.task, self.actor, self.subject, self.approver, self.all)
        if sum(value is not None for value in given) != 1:
            raise ValueError("give exactly one of task, actor, subject, approver and all")
        return self


class DelegationFilter(Body):
    status: Status | None = None
    end_reason: EndReason | None = None
    kind: DelegationKind | None = None
    actor_name: Name | None = None
    on_behalf_of: PersonName | None = None
    task: Name | None = None
    service: Name | None = None
    action: Name | None = None
    resource: DecodedName | None = None
    approver: PersonName | None = Field(default=None, description="Voted for it or denied it.")
    vc_jti: Name | None = None
    limit: int = Field(default=50, ge=1, le=1000)
    cursor: int | None = Field(default=None, ge=0, le=2**62, description="`next` of a page.")


class Check(Body):
    actor: Name
    task: Name
    action: Name
    resource: Resource
    on_behalf_of: PersonName | None = Field(default=None, description="The owner by default.")
    args_digest: str | None = Field(default=None, pattern=f"^{DIGEST.pattern}$")


class TermsView(Message):
    resource: str
    ttl_seconds: int
    max_uses: int | None


class VoteView(TermsView):
    approver: str
    at: datetime
    token_issued_by: str


def _terms(terms: Terms) -> dict[str, Any]:
    return {name: getattr(terms, name) for name in TermsView.model_fields}


def moment(ms: int | None) -> datetime | None:
    return None if ms is None else to_datetime(ms)


class DelegationView(Message):
    """A delegation. `resource`, `ttlSeconds` and `maxUses` are as the approvers left them."""

    id: str
    kind: DelegationKind = Field(description="`hold` for a request that waits in the proxy.")
    status: Status
    end_reason: EndReason | None
    actor_name: str
    on_behalf_of: str
    requester: str
    task: str
    service: str
    action: str
    resource: str
    reason: str
    ttl_seconds: int
    max_uses: int | None
    arguments: dict[str, Any] | None
    args_digest: str | None
    requested: TermsView = Field(description="What was asked for.")
    approvals: list[VoteView]
    approvals_required: int
    approver: str | None = Field(description="The person whose answer settled it.")
    vc_jti: str | None
    not_after: datetime | None
    uses: int
    last_allowed_at: datetime | None
    created_at: datetime
    deadline: datetime = Field(description="When it expires if nobody answers.")
    ended_at: datetime | None
    ended_by: str | None
    end_note: str | None = Field(description="Why it was denied or revoked.")
    workflow_id: str
    approval_url: str

    @classmethod
    def of(cls, d: Delegation, public_url: str) -> Self:
        return cls(
            id=d.id,
            kind=d.kind,
            status=d.status,
            end_reason=d.end_reason,
            actor_name=d.actor,
            on_behalf_of=d.subject,
            requester=d.requester,
            task=d.task,
            service=d.service,
            action=d.action,
            reason=d.reason,
            arguments=None if d.arguments is None else parse_canonical(d.arguments),
            args_digest=d.args_digest,
            requested=TermsView(**_terms(d.requested)),
            approvals=[
                VoteView(
                    approver=vote.approver,
                    at=to_datetime(vote.at),
                    token_issued_by=vote.token_issued_by,
                    **_terms(vote.terms),
                )
                for vote in d.votes
            ],
            approvals_required=d.approvals_required,
            approver=d.approver,
            vc_jti=d.vc_jti,
            not_after=moment(d.not_after),
            uses=d.uses,
            last_allowed_at=moment(d.last_allowed_at),
            created_at=to_datetime(d.created_at),
            deadline=to_datetime(d.deadline),
            ended_at=moment(d.ended_at),
            ended_by=d.ended_by,
            end_note=d.end_note,
            workflow_id=d.id,
            approval_url=f"{public_url}/approvals/{d.id}",
            **_terms(d.terms),
        )


class CredentialView(Message):
    vc: str = Field(description="A W3C Verifiable Credential 2.0, as `vc+jwt`.")


class CheckResult(Message):
    ok: bool = Field(description="Whether a live grant covers the call.")
    reason: str | None
    vc_jti: str | None
    not_after: datetime | None
    allow: bool = Field(description="What `/authz` would answer. Some calls need no grant.")
    needs_approval: bool
    subject: str | None
    delegation_id: str | None


class Receipt(Message):
    revoked: Literal[True] = Field(default=True, description="It allows nothing from now on.")
    id: str
    status: Status = Field(description="What had already ended keeps its status.")
    vc_jti: str | None
    audit_seq: int = Field(description="The place of its end in the ledger.")
    uses: int
    last_allowed_at: datetime | None

    @classmethod
    def of(cls, d: Delegation) -> Self:
        return cls(
            id=d.id,
            status=d.status,
            vc_jti=d.vc_jti,
            audit_seq=d.changed_seq,
            uses=d.uses,
            last_allowed_at=moment(d.last_allowed_at),
        )


class CascadeResult(Message):
    revoked: int = Field(description="How many grants and pending requests it ended.")
