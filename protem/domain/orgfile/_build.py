"""From the file to the organisation that the rules see."""

from collections.abc import Mapping

from protem.domain.organisation import (
    Action,
    Agent,
    Organisation,
    Person,
    Route,
    Scenario,
    Secret,
    Service,
    Upstream,
)
from protem.domain.orgfile._shape import ActionEntry, OrgFile, ServiceEntry, UpstreamEntry

_NO_SCENARIO = Scenario("", ())


def build(file: OrgFile) -> Organisation:
    scenarios = {name: Scenario(name, entry.scopes) for name, entry in file.scenarios.items()}
    return Organisation(
        people=_people(file),
        agents={
            name: Agent(
                name,
                entry.owner,
                services=frozenset(entry.services),
                acts_for=frozenset(entry.acts_for),
                broker_for=frozenset(entry.broker_for),
            )
            for name, entry in file.agents.items()
        },
        services={name: _service(name, entry, scenarios) for name, entry in file.services.items()},
        scenarios=scenarios,
    )


def _people(file: OrgFile) -> dict[str, Person]:
    people = {}
    # Many people hold the same things, so they share one set.
    held: dict[tuple[tuple[str, ...], ...], frozenset[str]] = {}
    for name, entry in file.people.items():
        key = entry.scopes, entry.roles
        if key not in held:
            held[key] = frozenset(entry.scopes).union(*(file.roles[r].scopes for r in entry.roles))
        people[name] = Person(name, held[key], entry.display_name)
    return people


def _service(name: str, entry: ServiceEntry, scenarios: Mapping[str, Scenario]) -> Service:
    actions: dict[str, Action] = {}
    for action_name, action in entry.actions.items():
        built = _action(action_name, action, scenarios)
        actions.update(dict.fromkeys((action_name, *action.aliases), built))
    return Service(
        name,
        actions,
        data_class=entry.data_class,
        enforced_by=entry.enforced_by,
        kind=entry.kind,
        protocol=entry.protocol,
        upstream=_upstream(entry.upstream) if entry.upstream else None,
    )


def _action(name: str, entry: ActionEntry, scenarios: Mapping[str, Scenario]) -> Action:
    return Action(
        name,
        scope=entry.scope or "",
        scenario=scenarios[entry.scenario] if entry.scenario else _NO_SCENARIO,
        approvers=entry.approvers,
        max_ttl_seconds=entry.max_ttl_seconds,
        routes=tuple(Route(r.method, r.path, r.resource or r.path) for r in entry.routes),
        free=entry.free,
    )


def _upstream(entry: UpstreamEntry) -> Upstream:
    secret = Secret(**entry.secret.model_dump(exclude_none=True)) if entry.secret else None
    return Upstream(entry.url, entry.command, secret)
