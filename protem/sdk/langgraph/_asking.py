"""Asking Protem about one tool call, and putting its answer in words for the model."""

import itertools
import json
from dataclasses import dataclass
from typing import Any

from protem.domain import arguments, reasons, resources
from protem.domain.errors import Forbidden, Invalid, TooLarge, TooMany
from protem.domain.messages.delegations import CheckResult, DelegationView
from protem.domain.messages.leases import Claim, ServiceView
from protem.domain.text import visible
from protem.sdk._wire import checked
from protem.sdk.client import Client, Decision, Task
from protem.sdk.langgraph.rules import Rule

_LONGEST_REASON = 2000

_OUTCOME_UNKNOWN = (
    "This call was started before and its result was lost, so it may or may not have taken "
    "effect. It was not run again. Find out what happened before you repeat it."
)
_ADVICE = {
    "denied": "An approver denied this call. Do not repeat it as it is.",
    "unanswered": "Nobody answered the request in time. Call the tool again to ask again.",
    "expired": "The approval ran out before the call was made. Call the tool again to ask again.",
    "revoked": "The approval was revoked before the call was made. Do not repeat it as it is.",
    "withdrawn": "The request was withdrawn. Do not repeat it as it is.",
    "counter_offer": "The approver allowed less than was asked. Call within `approved`, or stop.",
}


@dataclass(frozen=True, slots=True)
class Allowed:
    delegation_id: str | None


@dataclass(frozen=True, slots=True)
class Waiting:
    delegation: DelegationView


@dataclass(frozen=True, slots=True)
class Refused:
    """JSON, so that what a person wrote is a quoted value and never part of the instructions."""

    content: str

    @classmethod
    def because(cls, reason: str, message: str, **data: object) -> "Refused":
        given = {name: value for name, value in data.items() if value is not None}
        fields = {"error": reason, "message": message, **given}
        return cls(json.dumps(fields, ensure_ascii=False))

    @classmethod
    def by(cls, d: DelegationView) -> "Refused":
        if d.status == "approved":
            approved = {"action": d.action, "resource": d.resource, "notAfter": str(d.not_after)}
            advice = _ADVICE["counter_offer"]
            return cls.because("counter_offer", advice, by=d.approver, approved=approved)
        reason = d.end_reason if d.end_reason in ("unanswered", "withdrawn") else d.status
        note = visible(d.end_note, keep_newlines=True) if d.end_note else None
        by = d.ended_by if d.status != "expired" else None
        return cls.because(reason, _ADVICE[reason], by=by, note=note)


@dataclass(frozen=True, slots=True)
class Question:
    client: Client
    task: Task
    rule: Rule
    call_id: str
    arguments: Any
    """As the model gave them."""
    defaults: dict[str, Any]
    ignored: list[str]
    """Those of `arguments` that the tool would never see."""
    reason: str

    def ask(self) -> Allowed | Waiting | Refused:
        """Safe to repeat: a replay finds its own request, however that has ended."""
        if self.ignored:
            # An approver who is shown `dry_run: true` must not get a call without it.
            advice = "The tool does not take the arguments in `unknown`. Call it without them."
            return Refused.because("invalid_arguments", advice, unknown=self.ignored)
        try:
            arguments.canonical(self.arguments)
            values = self.defaults | self.arguments
            return self._ask(self.rule.resource_of(values), self.rule.wanted_for(values))
        except TooMany as error:
            if error.code == "rate_limited":
                raise
            return Refused.because(error.code, error.message)
        except (Forbidden, Invalid, TooLarge) as error:
            return Refused.because(error.code, error.message)

    def _ask(self, resource: str, wanted: str) -> Allowed | Waiting | Refused:
        if answer := self._decide(resource):
            return answer
        for attempt in itertools.count():
            d = self._request(wanted, attempt)
            if d.status == "pending":
                return Waiting(d)
            # It may have been approved since the decision above.
            if d.status == "approved" and (answer := self._decide(resource)):
                return answer
            if d.status == "approved":
                d = self.client.get(d.id)
            # Identical requests merge, and the other call took the use. This one asks anew.
            if d.end_reason != "used_up":
                break
        return Refused.by(d)

    def _decide(self, resource: str) -> Allowed | Refused | None:
        """None if a person could allow it."""
        if self.rule.behind_gateway:
            decision = self._claim(resource)
        else:
            decision = self.task.authorize(self.rule.action, resource, self.arguments, self.call_id)
        if decision.allow:
            return Allowed(decision.delegation_id)
        if decision.reason == "call_already_claimed":
            return Refused.because("outcome_unknown", _OUTCOME_UNKNOWN)
        if decision.needs_human_approval:
            return None
        return Refused.because(decision.reason or "", reasons.explain(decision.reason or ""))

    def _claim(self, resource: str) -> Decision:
        body = checked(
            Claim,
            actor=self.client.whoami().name,
            task=self.task.id,
            on_behalf_of=self.task.on_behalf_of,
            action=self.rule.action,
            resource=resource,
            call_id=self.call_id,
        )
        said = self.client.call("POST", "/v1/calls/claim", json=body, answer=CheckResult)
        return Decision(said.allow, said.needs_approval, said.reason, None, said.delegation_id)

    def _request(self, wanted: str, attempt: int) -> DelegationView:
        rule = self.rule
        bound = None if rule.ask_for or not self._is_enforced_here() else self.arguments
        # Another middleware may have changed the call since its last request.
        key = [self.call_id, attempt, self.task.id, self.task.on_behalf_of, rule.action, wanted]
        return self.task.request_delegation(
            rule.action,
            wanted,
            reason=self.reason[:_LONGEST_REASON],
            ttl_seconds=rule.ttl_seconds,
            max_uses=None if rule.ask_for else 1,
            arguments=bound,
            idempotency_key=arguments.digest(
                {"key": key, "call": arguments.digest(self.arguments)}
            ),
        )

    def _is_enforced_here(self) -> bool:
        """Any other point sees an HTTP request, and never the tool's arguments."""
        if self.rule.behind_gateway:
            return False
        path = f"/v1/services/{resources.encode_path(self.rule.service)}"
        return self.client.call("GET", path, answer=ServiceView).enforced_by == "caller"
