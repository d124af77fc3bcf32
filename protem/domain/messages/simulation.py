"""Dry runs of a call, and previews of a person's authority."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from protem.domain.arguments import DIGEST
from protem.domain.messages import Body, Message, Name, PersonName, Resource

AuthorityAction = Literal["request", "approve", "operate", "audit"]
Point = Literal["authz", "gateway", "proxy", "mcp", "resource"]
Result = Literal["passed", "failed", "skipped"]


class SimulatedCall(Body):
    """Give `action` and `resource`, or else the request's `service`, `method` and `path`."""

    actor: Name
    task: Name
    on_behalf_of: PersonName | None = Field(default=None, description="The owner by default.")
    action: Name | None = None
    resource: Resource | None = None
    service: Name | None = Field(default=None, description="That of `resource` by default.")
    method: Name | None = None
    path: Resource | None = Field(default=None, description="As sent, with its query if any.")
    via: Point | None = Field(
        default=None, description="The enforcing point. By default, the service's own."
    )
    target_kind: Name | None = None
    arguments: dict[str, Any] | None = None
    args_digest: str | None = Field(default=None, pattern=f"^{DIGEST.pattern}$")
    call_id: Name | None = None
    delegation_id: Name | None = Field(
        default=None, description="The hold that the call waits on, or the credential it presents."
    )

    @model_validator(mode="after")
    def _says_one_call(self) -> Self:
        named = self.action and self.resource and not (self.method or self.path)
        routed = self.service and self.method and self.path and not (self.action or self.resource)
        if not (named or routed):
            raise ValueError("give either action and resource, or service, method and path")
        if self.arguments is not None and self.args_digest:
            raise ValueError("give arguments or argsDigest, not both")
        return self


class AuthorityPreview(Body):
    person: PersonName
    scenario: Name
    action: AuthorityAction


def _kind(body: Any) -> str:
    is_preview = isinstance(body, dict) and not {"person", "scenario"}.isdisjoint(body)
    return "preview" if is_preview else "call"


Question = Annotated[
    Annotated[SimulatedCall, Tag("call")] | Annotated[AuthorityPreview, Tag("preview")],
    Discriminator(_kind),
]


class Step(Message):
    name: str
    result: Result = Field(description="`skipped` if it does not apply or was not reached.")
    checks: str = Field(description="What must hold.")
    detail: str | None = None


class Simulation(Message):
    kind: Literal["decision", "preview"]
    hint: bool = Field(description="True for a preview, which knows no particular request.")
    allow: bool
    reason: str | None = Field(description="The code that the real answer would give.")
    message: str
    steps: list[Step]
    needs_approval: bool = False
    via: Point | None = None
    subject: str | None = None
    action: str | None = None
    resource: str | None = None
    delegation_id: str | None = Field(
        default=None, description="The grant that allows it, or the one that gives the reason."
    )
