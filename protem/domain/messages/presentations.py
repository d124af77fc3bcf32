"""What a resource gate shows Protem, and what it is told."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from protem.domain.arguments import DIGEST
from protem.domain.messages import Body, Message, Name, Resource

_Digest = Annotated[str, StringConstraints(pattern=f"^{DIGEST.pattern}$")]


class SeenRequest(Body):
    """The agent's request, as the service received it."""

    method: str = Field(pattern=r"^[A-Z-]{1,32}$")
    path: str = Field(pattern=r"^/[!-~]*$", description="Percent-encoded, below the mount.")
    digest: _Digest = Field(description="Hex of `SHA-256(SHA-256(query) ‖ SHA-256(body))`.")


class Presentation(Body):
    vc: str = Field(description="The header `Agent-Credential`.")
    proof: str = Field(description="The header `Agent-Proof`. It holds the execution state.")
    request: SeenRequest
    service: Name | None = Field(default=None, description="If given, must be the caller.")
    action: Name | None = Field(default=None, description="By default, as the routes give it.")
    resource: Resource | None = Field(default=None, description="Give it with `action`.")
    args_digest: _Digest | None = Field(default=None, description="Of the query and the body.")
    ticket_source: Name | None = Field(default=None, description="The only one to accept.")

    @model_validator(mode="after")
    def _names_both_or_neither(self) -> Self:
        if (self.action is None) != (self.resource is None):
            raise ValueError("give both action and resource, or neither")
        return self


class Admission(Message):
    """A call that was allowed, spent and recorded."""

    allow: bool = Field(description="Always true: a refusal is an error.")
    actor: str
    subject: str
    task: str
    action: str
    resource: str
    delegation_id: str
    approvers: list[str]
    not_after: datetime
    ticket_source: str = Field(description="The agent's signed claim.")
    audit_seq: int
