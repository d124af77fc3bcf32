"""Tokens, agents and the organisation."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from protem.domain.messages import Body, Count, Message, Name
from protem.domain.messages.delegations import DelegationView
from protem.domain.organisation import Kind


class WhoAmI(Message):
    name: str
    kind: Kind
    scopes: list[str]
    token_id: str
    expires_at: datetime


class TokenRequest(Body):
    name: Name = Field(description="A person, an agent or `service:<name>`.")
    ttl_seconds: Count | None = Field(default=None, description="90 days by default.")
    label: Name | None = Field(default=None, description="What it is for.")


class TokenFilter(Body):
    name: Name | None = None
    limit: int = Field(default=50, ge=1, le=1000)
    cursor: int | None = Field(default=None, ge=0, le=2**62, description="`next` of a page.")


class TokenView(Message):
    id: str
    name: str
    label: str | None
    issued_by: str
    created_at: datetime
    expires_at: datetime
    revoked_at: datetime | None


class NewToken(TokenView):
    token: str = Field(description="Shown this once. Protem keeps only its hash.", repr=False)


class Enrolment(Body):
    did: Name = Field(description="The agent's Ed25519 `did:key`.")


class Suspension(Body):
    name: Name = Field(description="An agent or a person.")


class AgentFilter(Body):
    limit: int = Field(default=50, ge=1, le=1000)
    cursor: int = Field(default=0, ge=0, le=2**62, description="`next` of a page.")


class AgentView(Message):
    name: str
    owner: str
    services: list[str]
    did: str | None
    suspended: bool


class Outcome(Message):
    name: str
    revoked: int = Field(description="How many grants and pending requests this ended.")


class ApplyOptions(Body):
    dry_run: bool = Field(default=False, description="Say what would change, and change nothing.")


class ChangeView(Message):
    op: Literal["add", "change", "remove"]
    section: str
    name: str
    details: list[str]


class Ending(Message):
    delegation: DelegationView
    why: str


class Applied(Message):
    dry_run: bool
    changes: list[ChangeView]
    ends: list[Ending] = Field(description="The open delegations that lose their authority.")
