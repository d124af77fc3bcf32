"""Who may approve, revoke and see a delegation."""

from dataclasses import dataclass
from typing import Protocol

from protem.domain import access
from protem.domain.delegation import Delegation
from protem.domain.errors import Forbidden
from protem.domain.organisation import APPROVE, OPERATE, Organisation, Scenario


class Asked(Protocol):
    """As much of a delegation, or of a ledger record about one, as these rules read."""

    @property
    def service(self) -> str: ...
    @property
    def action(self) -> str: ...
    @property
    def actor(self) -> str: ...
    @property
    def subject(self) -> str: ...
    @property
    def requester(self) -> str: ...


@dataclass(frozen=True, slots=True)
class Ruling:
    """`reason` is a stable code, and `message` says it to a person. Neither is set if allowed."""

    allowed: bool
    reason: str = ""
    message: str = ""


ALLOWED = Ruling(True)


def two_gates(org: Organisation, name: str, scenario: Scenario | None) -> Ruling:
    """The part of the approval rule that does not depend on the request."""
    if not org.holds(name, APPROVE):
        return Ruling(False, "lacks_approve_scope", f"{name} does not hold {APPROVE}.")
    if scenario is None:
        return Ruling(False, "unknown_action", "The organisation no longer has this action.")
    if not org.people[name].covers(scenario):
        return Ruling(
            False,
            f"outside_scenario_domain:{scenario.name}",
            f"{name} holds none of the scopes of the scenario {scenario.name}.",
        )
    return ALLOWED


def decide(org: Organisation, name: str, d: Asked) -> Ruling:
    """May this person approve or deny this delegation?"""
    action = org.action(d.service, d.action)
    gates = two_gates(org, name, action.scenario if action else None)
    if not gates.allowed or action is None:
        return gates
    agent = org.agents.get(d.actor)
    if name in (d.subject, d.requester) or (agent and name == agent.owner):
        return Ruling(
            False, "self_approval", f"{name} owns {d.actor} or is the one that it acts for."
        )
    if not org.holds(name, action.scope) and not org.holds(d.subject, action.scope):
        return Ruling(
            False,
            "exceeds_authority",
            f"Neither {name} nor {d.subject} holds {action.scope}, so neither can lend it.",
        )
    return ALLOWED


def eligible_approvers(org: Organisation, d: Asked) -> list[str]:
    return [name for name in org.approvers if decide(org, name, d).allowed]


def may_revoke(org: Organisation, name: str, d: Delegation) -> bool:
    return (
        name in (d.actor, d.requester, d.subject)
        or org.holds(name, OPERATE)
        or decide(org, name, d).allowed
    )


def may_see(org: Organisation, name: str, d: Asked) -> bool:
    return org.may_ask_about(name, d.actor, d.subject) or decide(org, name, d).allowed


def approvable_actions(org: Organisation, name: str) -> list[tuple[str, str]]:
    """The services and actions for which `name` passes the two gates."""
    if not org.holds(name, APPROVE):
        return []
    return sorted(
        {
            (service.name, action.name)
            for service in org.services.values()
            for action in service.actions.values()
            if two_gates(org, name, action.scenario).allowed
        }
    )


def lost_backing(org: Organisation, d: Delegation) -> str | None:
    """Why this delegation could not be asked for and approved today, if it could not."""
    try:
        subject, service = access.reach(org, d.actor, d.subject, d.service)
        action = access.standing(org, d.actor, subject, service, d.action).action
    except Forbidden as error:
        return error.message
    if action.name != d.action or action.free:
        return f"The action {d.action} was redefined."
    if not org.speaks_for(d.requester, d.actor) or d.requester in org.suspended:
        return f"{d.requester} may no longer ask for {d.actor}."
    if action.approvers > d.approvals_required:
        return f"{d.action} now takes {action.approvers} approvers."
    if action.max_ttl_seconds < d.terms.ttl_seconds:
        return f"{d.action} may now be lent for {action.max_ttl_seconds} s at most."
    rulings = (decide(org, approver, d) for approver in d.approvers)
    return next((ruling.message for ruling in rulings if not ruling.allowed), None)
