"""What a person's scopes would let them do in a scenario. A hint: it knows no actual request."""

from collections.abc import Iterator

from protem.domain import authority
from protem.domain.authority import ALLOWED, Ruling
from protem.domain.errors import Invalid
from protem.domain.messages.simulation import AuthorityPreview, Result, Simulation, Step
from protem.domain.organisation import APPROVE, AUDIT, OPERATE, Organisation, Scenario

_Check = tuple[str, str, Ruling]

_MAY = {
    "request": "An agent may ask on behalf of {name} in {scenario}, for services on its allowlist.",
    "approve": (
        "{name} passes both gates for {scenario}. On a real request they must also not be its "
        "subject or the agent's owner, and they or the subject must hold the action's scope."
    ),
    "operate": "{name} may revoke any delegation and suspend agents, in every scenario.",
    "audit": "{name} may read and verify the ledger, in every scenario.",
}


def preview(org: Organisation, asked: AuthorityPreview) -> Simulation:
    scenario = org.scenarios.get(asked.scenario)
    if asked.person not in org.people:
        raise Invalid("unknown_name", f"The organisation file has no person {asked.person}.")
    if scenario is None:
        raise Invalid("unknown_scenario", f"The organisation has no scenario {asked.scenario}.")
    steps, ruling = [], ALLOWED
    for name, checks, found in _checks(org, asked, scenario):
        if ruling.allowed:
            ruling = found
            result: Result = "passed" if found.allowed else "failed"
            steps.append(Step(name=name, checks=checks, result=result, detail=found.reason or None))
        else:
            steps.append(Step(name=name, checks=checks, result="skipped"))
    return Simulation(
        kind="preview",
        hint=True,
        allow=ruling.allowed,
        reason=ruling.reason or None,
        message=ruling.message
        or _MAY[asked.action].format(name=asked.person, scenario=scenario.name),
        steps=steps,
    )


def _checks(org: Organisation, asked: AuthorityPreview, scenario: Scenario) -> Iterator[_Check]:
    name = asked.person
    covers = f"Holds a scope of {scenario.name}: {', '.join(scenario.scopes)}"
    yield (
        "active",
        "Is not suspended",
        _unless(name not in org.suspended, "suspended", f"{name} is suspended."),
    )
    if asked.action == "approve":
        gates = authority.two_gates(org, name, scenario)
        yield "scope", f"Holds {APPROVE}", ALLOWED if org.holds(name, APPROVE) else gates
        yield "scenario", covers, gates
    elif asked.action == "request":
        served = any(name == a.owner or name in a.acts_for for a in org.agents.values())
        yield (
            "subject",
            "Owns an agent, or has one that may act for them",
            _unless(served, "subject_not_allowed", f"No agent is listed to act for {name}."),
        )
        yield (
            "scenario",
            covers,
            _unless(
                org.people[name].covers(scenario),
                f"outside_scenario_domain:{scenario.name}",
                f"{name} holds none of the scopes of the scenario {scenario.name}.",
            ),
        )
    else:
        scope = OPERATE if asked.action == "operate" else AUDIT
        lacks = f"lacks_{asked.action}_scope", f"{name} does not hold {scope}."
        yield "scope", f"Holds {scope}", _unless(org.holds(name, scope), *lacks)


def _unless(holds: bool, reason: str, message: str) -> Ruling:
    return ALLOWED if holds else Ruling(False, reason, message)
