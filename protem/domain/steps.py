"""A verdict, told as the steps that led to it. Nothing is decided here."""

from protem.domain import reasons
from protem.domain.access import Admitted, Verdict
from protem.domain.messages.simulation import Result, Step

# In the order in which `admit`, `authorize` and the decider take them.
_STEPS = {
    "agent": "The agent is known, and neither it nor its people are suspended",
    "subject": "It may act for this person",
    "service": "The service is known",
    "allowlist": "The service is on the agent's allowlist",
    "enforcement": "The call may come by this enforcing point",
    "action": "The service has this action",
    "scenario": "The person holds a scope of the action's scenario",
    "resource": "The resource is well formed",
    "call_id": "No call with this id was allowed before",
    "grant": "A live grant covers the task, resource and arguments",
    "workflow": "The grant's workflow confirms it",
}
_FAILS_AT = {
    "actor_mismatch": "agent",
    "suspended": "agent",
    "subject_not_allowed": "subject",
    "unknown_service": "service",
    "not_allowlisted": "allowlist",
    "wrong_enforcement_point": "enforcement",
    "unknown_action": "action",
    "outside_scenario_domain": "scenario",
    "invalid_resource": "resource",
    "call_already_claimed": "call_id",
    "workflow_unavailable": "workflow",
}


def steps_to(seen: Admitted, verdict: Verdict) -> list[Step]:
    names = list(_STEPS)
    if seen.call.route:
        # A path is checked before it is matched to an action.
        names.remove("resource")
        names.insert(names.index("action"), "resource")
    if not seen.call.call_id:
        names.remove("call_id")
    failed = None
    if verdict.reason:
        failed = "grant" if verdict.needs_approval else _FAILS_AT[verdict.reason.partition(":")[0]]
    found = {
        "agent": seen.actor,
        "subject": seen.subject,
        "service": seen.call.service,
        "enforcement": seen.call.via,
        "action": seen.action,
        "resource": seen.resource,
        "grant": verdict.grant.id if verdict.grant else "This call needs none.",
    }
    steps: list[Step] = []
    reached = True
    for name in names:
        result: Result = "passed"
        detail = found.get(name)
        if not reached:
            result, detail = "skipped", None
        elif name == failed:
            result, detail, reached = "failed", verdict.reason, False
        elif name in ("grant", "workflow") and verdict.grant is None:
            result = "skipped"
        steps.append(Step(name=name, checks=_STEPS[name], result=result, detail=detail))
    return steps


def outcome(seen: Admitted, verdict: Verdict) -> str:
    """What would happen to the call."""
    if verdict.reason == "actor_mismatch":
        return f"The organisation file has no agent {seen.actor}."
    if verdict.reason:
        held = verdict.needs_approval and seen.call.via in ("proxy", "mcp")
        if held and verdict.reason == "no_delegation":
            return "The proxy would hold this call until someone decides."
        return reasons.explain(verdict.reason)
    if verdict.grant is None:
        if seen.call.via == "proxy" and not seen.spends:
            return "The proxy would pass it on, for the service's own gate to decide."
        return "It needs no grant."
    if seen.call.via == "resource":
        return "A grant covers it. The agent must also prove that it holds the credential."
    return "A grant covers it."
