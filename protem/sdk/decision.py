"""What Protem said about one call."""

from dataclasses import dataclass
from typing import Self

from protem.domain.reasons import explain
from protem.sdk.errors import refusal


@dataclass(frozen=True, slots=True)
class Decision:
    """Falsy unless the call is allowed."""

    allow: bool
    needs_human_approval: bool = False
    reason: str | None = None
    """Why not, as a stable code such as `no_delegation`."""
    subject: str | None = None
    """The person whom the agent acts for."""
    delegation_id: str | None = None
    """The grant that allows the call. After a `check`, also the one that gives the reason."""
    audit_seq: int | None = None
    """The decision's place in the ledger. A `check` does not report one."""

    def __bool__(self) -> bool:
        return self.allow

    @property
    def message(self) -> str:
        return "The call is allowed." if self.allow else explain(self.reason or "")

    def require(self) -> Self:
        """Raises `NeedsApproval`, `Denied`, `Expired`, `Revoked` or `Forbidden` unless allowed."""
        if not self.allow:
            raise refusal(self.reason or "", self.message, needs_approval=self.needs_human_approval)
        return self
