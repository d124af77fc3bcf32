"""May this call pass? `admit` asks the organisation, then `authorize` asks the grants."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from protem.domain import resources, routes
from protem.domain.delegation import DelegationKind, EndReason, Status
from protem.domain.errors import Forbidden
from protem.domain.organisation import SERVICE_PREFIX, Action, Organisation, Service

Via = Literal["authz", "gateway", "proxy", "mcp", "resource", "check"]
GrantKey = tuple[str, str, str, str, str]
"""Actor, subject, task, service and action: what a grant must match exactly."""

# The one point at which each kind of service spends a use.
_ENFORCES = {
    "authz": "caller",
    "gateway": "caller",
    "proxy": "proxy",
    "mcp": "proxy",
    "resource": "resource",
    "check": None,
}


class Call(Struct, frozen=True, gc=False):
    """What an enforcing point saw. It names an action and a resource, or gives the `route`."""

    via: Via
    task: str
    service: str
    action: str = ""
    resource: str = ""
    actor: str | None = None
    """The caller, if not given."""
    subject: str | None = None
    """The agent's owner, if not given."""
    target_kind: str | None = None
    args_digest: str | None = None
    call_id: str | None = None
    route: tuple[str, str] | None = None
    """The real method and undecoded path, from which the service's routes give both."""
    delegation_id: str | None = None
    """Only this delegation may allow the call: its hold, or the credential it presented."""
    refusal: str | None = None
    """The enforcing point's own reason to refuse, to be recorded like any other."""
    detail: dict[str, str] | None = None
    """What else the enforcing point verified, for the ledger."""


class Admitted(Struct, gc=False):
    """A call with its names resolved. It goes no further if it has a `refusal`."""

    call: Call
    actor: str
    subject: str | None
    action: str
    resource: str
    refusal: str | None = None
    needs_grant: bool = True
    spends: bool = False
    path: str | None = None
    """For a routed call, the decoded path that was checked."""

    @property
    def key(self) -> GrantKey:
        return (self.actor, self.subject or "", self.call.task, self.call.service, self.action)


class Candidate(Struct, gc=False):
    """As much of a delegation as a decision needs."""

    id: str
    ordinal: int
    kind: DelegationKind
    status: Status
    end_reason: EndReason | None
    due_at: int
    resource: str
    args_digest: str | None
    max_uses: int | None
    uses: int
    vc_jti: str | None


class Verdict(Struct, frozen=True, gc=False):
    allow: bool
    reason: str | None = None
    needs_approval: bool = False
    grant: Candidate | None = None
    """The grant that allows the call, or the delegation that gives the reason."""


@dataclass(slots=True)
class Standing:
    subject: str
    service: Service
    action: Action
    needs_grant: bool


def reach(org: Organisation, actor: str, subject: str | None, service: str) -> tuple[str, Service]:
    """The subject and service of an agent that may call it for them. Raises `Forbidden`."""
    agent = org.agents.get(actor)
    if agent is None:
        raise Forbidden("actor_mismatch", f"{actor} is not an agent. Call with an agent's token.")
    subject = subject or agent.owner
    if not org.suspended.isdisjoint((actor, subject, agent.owner)):
        raise Forbidden("suspended", "The agent, its owner or its subject is suspended.")
    if subject != agent.owner and subject not in agent.acts_for:
        raise Forbidden("subject_not_allowed", f"{actor} is not listed to act for {subject}.")
    found = org.services.get(service)
    if found is None:
        raise Forbidden("unknown_service", f"The organisation file has no service {service}.")
    if service not in agent.services:
        raise Forbidden("not_allowlisted", f"{service} is not on the allowlist of {actor}.")
    return subject, found


def standing(
    org: Organisation, actor: str, subject: str, service: Service, action_name: str
) -> Standing:
    """Whether the subject has any business with this action, and if it takes a grant."""
    action = service.actions.get(action_name)
    if action is None:
        known = ", ".join(sorted(service.actions))
        raise Forbidden("unknown_action", f"{service.name} has no such action. It has: {known}.")
    if action.free:
        return Standing(subject, service, action, needs_grant=False)
    person = org.people[subject]
    if not person.covers(action.scenario):
        raise Forbidden(
            f"outside_scenario_domain:{action.scenario.name}",
            f"{subject} holds none of the scopes of the scenario {action.scenario.name}.",
        )
    needs_grant = (
        service.data_class == "regulated"
        or service.enforced_by == "resource"
        or not person.holds(action.scope)
        or not org.people[org.agents[actor].owner].holds(action.scope)
    )
    return Standing(subject, service, action, needs_grant)


def admit(org: Organisation, caller: str, call: Call) -> Admitted:
    """Everything that no approval could change."""
    # The caller is the actor on record until it is known to speak for the one that it names.
    seen = Admitted(call, caller, call.subject, call.action, call.resource)
    try:
        if call.route:
            seen.resource = f"{call.service}:{call.route[1]}"
        seen.actor = _actor(org, caller, call)
        if call.refusal:
            raise Forbidden(call.refusal, "Refused where it is enforced.")
        seen.subject, service = reach(org, seen.actor, call.subject, call.service)
        own_point = _is_own_point(service, call)
        if call.route:
            routed = routes.resolve(service, *call.route)
            seen.action, seen.resource, seen.path = routed.action.name, routed.resource, routed.path
        found = standing(org, seen.actor, seen.subject, service, seen.action)
        seen.action = found.action.name
        seen.resource = resources.normalise(seen.resource, service.name)
    except Forbidden as error:
        seen.refusal = error.code
        return seen
    # Behind the proxy, a service with its own gate is left to decide for itself.
    seen.needs_grant = found.needs_grant and (own_point or call.via != "proxy")
    seen.spends = own_point
    return seen


def _actor(org: Organisation, caller: str, call: Call) -> str:
    actor = call.actor or caller
    is_service = call.via in ("resource", "check") and caller == SERVICE_PREFIX + call.service
    if call.via == "resource":
        speaks = is_service
    elif call.via == "check" and not call.call_id:
        # Others may ask about an agent's call, but only the agent may claim its id.
        speaks = is_service or org.may_ask_about(caller, actor, call.subject)
    else:
        speaks = actor == caller
    if caller in org.suspended:
        raise Forbidden("suspended", f"{caller} is suspended.")
    if not speaks:
        raise Forbidden("actor_mismatch", f"This token does not speak for {actor}.")
    return actor


def _is_own_point(service: Service, call: Call) -> bool:
    """Whether the call came to where its service is enforced. Refuses a path that is uncounted."""
    if call.target_kind not in (None, service.kind):
        raise Forbidden("unknown_service", f"{service.name} is of kind {service.kind}.")
    own_point = _ENFORCES[call.via] == service.enforced_by
    if call.via in ("authz", "check"):
        return own_point
    passes_through = call.via == "proxy" and service.enforced_by == "resource"
    if not (own_point or passes_through) or (call.via == "mcp") != (service.protocol == "mcp"):
        raise Forbidden("wrong_enforcement_point", f"{service.name} is not enforced here.")
    return own_point


_NO_GRANT_NEEDED = Verdict(allow=True)
_NO_DELEGATION = Verdict(False, "no_delegation", needs_approval=True)


def authorize(seen: Admitted, candidates: Sequence[Candidate], claimed: bool, now: int) -> Verdict:
    """Decide an admitted call. `candidates` are the delegations with its key, newest first."""
    if seen.refusal:
        return Verdict(False, seen.refusal)
    if claimed:
        return Verdict(False, "call_already_claimed")
    call = seen.call
    if not seen.needs_grant and call.via != "check" and not call.delegation_id:
        return _NO_GRANT_NEEDED

    allowing = newest = newest_for_other_arguments = None
    for c in candidates:
        # A hold serves only the connection that names it.
        usable = c.id == call.delegation_id if call.delegation_id else c.kind == "grant"
        if not usable or not resources.covers(c.resource, seen.resource):
            continue
        live = c.status == "approved" and now < c.due_at
        fits = c.args_digest is None or c.args_digest == call.args_digest
        if live and fits:
            if allowing is None or _breadth(c) < _breadth(allowing):
                allowing = c
        elif live or fits:
            newest = newest or c
        else:
            newest_for_other_arguments = newest_for_other_arguments or c
    if allowing:
        return Verdict(True, grant=allowing)
    if not seen.needs_grant and not call.delegation_id:
        return _NO_GRANT_NEEDED
    cause = newest or newest_for_other_arguments
    return Verdict(False, _why_not(cause, now), True, cause) if cause else _NO_DELEGATION


def _breadth(c: Candidate) -> tuple[bool, bool, bool, int]:
    """Of several grants the narrowest is spent, so that it does not outlive its call."""
    return (c.args_digest is None, c.max_uses is None, resources.is_glob(c.resource), c.due_at)


def _why_not(c: Candidate, now: int) -> str:
    if c.end_reason == "used_up":
        return "used_up"
    if c.status in ("pending", "approved") and c.due_at <= now:
        return "expired"
    return "arguments_differ" if c.status == "approved" else c.status
