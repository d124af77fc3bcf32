"""Rules that span more than one value of a well-shaped file."""

from collections.abc import Collection, Iterable, Iterator

from protem.domain.organisation import (
    ADMIN,
    APPROVE,
    AUDIT,
    OPERATE,
    PROTEM,
    SERVICE_PREFIX,
    TEMPORAL,
    Person,
)
from protem.domain.orgfile._problems import Path, Problem, did_you_mean, shown
from protem.domain.orgfile._shape import (
    ActionEntry,
    OrgFile,
    RouteEntry,
    ServiceEntry,
    UpstreamEntry,
)
from protem.domain.routes import PLACEHOLDER, RouteTree
from protem.domain.text import person_name

_OWN_SCOPES = (ADMIN, APPROVE, OPERATE, AUDIT, "org:*", "org:agents:*", "org:audit:*")
_OVER_AGENTS = "org:agents:"
# At worst, each route of a service is compared with every other.
MAX_ROUTES = 2000


def broken_rules(file: OrgFile) -> Iterator[Problem]:
    yield from _namespace(file)
    yield from _own_scopes(file)
    yield from _people(file)
    for name, scenario in file.scenarios.items():
        if not scenario.scopes:
            yield Problem(("scenarios", name), "nobody could approve with no scopes; list one")
    scenarios = {name: frozenset(entry.scopes) for name, entry in file.scenarios.items()}
    for name, service in file.services.items():
        at = "services", name
        yield from _service(at, service)
        for action_name, action in service.actions.items():
            yield from _action((*at, "actions", action_name), action, service, scenarios)
        yield from _aliases(at, service)
        yield from _routes(at, service)
    for name, agent in file.agents.items():
        at = "agents", name
        yield from _unknown((*at, "owner"), [agent.owner], "people", file.people)
        yield from _unknown((*at, "actsFor"), agent.acts_for, "people", file.people)
        yield from _unknown((*at, "services"), agent.services, "services", file.services)
        yield from _unknown((*at, "brokerFor"), agent.broker_for, "agents", file.agents)


def _unknown(
    at: Path, names: Iterable[str], where: str, known: Collection[str]
) -> Iterator[Problem]:
    for name in names:
        if name not in known:
            fix = did_you_mean(name, known, otherwise="add it there, or correct it here")
            yield Problem((*at, name), f"{shown(name)} is not among the {where}; {fix}")


def _namespace(file: OrgFile) -> Iterator[Problem]:
    for section, names in ("people", file.people), ("agents", file.agents):
        for name in names:
            spelling = person_name(name)
            if spelling in (PROTEM, TEMPORAL) or spelling.startswith(SERVICE_PREFIX):
                yield Problem((section, name), f"{shown(name)} is reserved; choose another name")
            elif section == "agents" and spelling in file.people:
                yield Problem((section, name), f"{shown(name)} is also a person; rename one")


def _own_scopes(file: OrgFile) -> Iterator[Problem]:
    """A misspelt `org:` scope would give nothing, and nobody would notice until it was needed."""
    known = set(_OWN_SCOPES).union(*(scenario.scopes for scenario in file.scenarios.values()))
    for section in "people", "roles":
        for name, entry in getattr(file, section).items():
            own = [scope for scope in entry.scopes if scope.lower().startswith("org:")]
            yield from _unknown((section, name, "scopes"), own, "known org: scopes", known)


def _over_agents(scopes: Iterable[str]) -> str | None:
    return next((s for s in scopes if s == "org:*" or s.startswith(_OVER_AGENTS)), None)


def _administers(scopes: Iterable[str]) -> bool:
    return Person("", frozenset(scopes)).holds(ADMIN)


def _people(file: OrgFile) -> Iterator[Problem]:
    forbidden = {name: _over_agents(role.scopes) for name, role in file.roles.items()}
    for name, person in file.people.items():
        at = "people", name
        yield from _unknown((*at, "roles"), person.roles, "roles", file.roles)
        if not person.blocked:
            continue
        rule = f"{shown(name)} is blocked, and may hold nothing under {_OVER_AGENTS}"
        if scope := _over_agents(person.scopes):
            yield Problem((*at, "scopes", scope), f"{rule}; remove {shown(scope)}")
        for role in person.roles:
            if scope := forbidden.get(role):
                fix = f"remove the role {shown(role)}, which gives {shown(scope)}"
                yield Problem((*at, "roles", role), f"{rule}; {fix}")
    admin_roles = {name for name, role in file.roles.items() if _administers(role.scopes)}
    if not any(
        _administers(person.scopes) or admin_roles.intersection(person.roles)
        for person in file.people.values()
    ):
        yield Problem(
            ("people",), f"nobody holds {ADMIN}, so no file could follow this; give it to someone"
        )


def _service(at: Path, service: ServiceEntry) -> Iterator[Problem]:
    if service.protocol == "mcp" and service.enforced_by != "proxy":
        yield Problem((*at, "enforcedBy"), "an MCP service needs 'enforcedBy: proxy'; set it")
    elif service.upstream is None:
        if service.enforced_by == "proxy":
            yield Problem((*at, "enforcedBy"), "the proxy needs an 'upstream'; add one with a url")
    elif service.enforced_by == "caller":
        yield Problem(
            (*at, "upstream"),
            "Protem forwards nothing to a service enforced by its caller; "
            "set 'enforcedBy: proxy', or remove the upstream",
        )
    else:
        yield from _upstream((*at, "upstream"), service.upstream, service)


def _upstream(at: Path, upstream: UpstreamEntry, service: ServiceEntry) -> Iterator[Problem]:
    if bool(upstream.url) == bool(upstream.command):
        yield Problem(at, "an upstream has a 'url' or a 'command'; give exactly one")
    elif upstream.command and service.protocol != "mcp":
        yield Problem((*at, "command"), "only an MCP server can be a command; give a 'url'")
    elif upstream.command and not upstream.command[0].strip():
        yield Problem((*at, "command"), "the command's first item is empty; name the program")
    if (secret := upstream.secret) is None:
        return
    at = (*at, "secret")
    if bool(secret.env) == bool(secret.file):
        yield Problem(at, "a secret is named by 'env' or by 'file'; give exactly one")
    if not upstream.command:
        if secret.variable:
            yield Problem((*at, "variable"), "'variable' is for a command; use 'header' with a url")
    elif not secret.variable:
        yield Problem(at, "a command reads its secret from its environment; name the 'variable'")
    elif secret.header != "Authorization" or secret.prefix is not None:
        yield Problem(at, "a command is sent no headers; remove 'header' and 'prefix'")


def _action(
    at: Path, action: ActionEntry, service: ServiceEntry, scenarios: dict[str, frozenset[str]]
) -> Iterator[Problem]:
    if service.protocol == "mcp" and (action.routes or action.aliases):
        key = "routes" if action.routes else "aliases"
        yield Problem((*at, key), f"an MCP tool is known by its name alone; remove '{key}'")
    if action.free:
        if service.protocol != "mcp":
            yield Problem((*at, "free"), "only an MCP tool can be free; give a scope and scenario")
        elif action.model_dump(exclude_defaults=True).keys() - {"free", "routes", "aliases"}:
            yield Problem((*at, "free"), "nobody approves a free tool; remove 'free' or the rest")
    elif action.scope is None or action.scenario is None:
        missing = "scope" if action.scope is None else "scenario"
        yield Problem(at, f"the action {shown(str(at[-1]))} has no '{missing}'; add it")
    elif action.scenario not in scenarios:
        yield from _unknown((*at, "scenario"), [action.scenario], "scenarios", scenarios)
    else:
        where = f"scopes of the scenario {shown(action.scenario)}"
        yield from _unknown((*at, "scope"), [action.scope], where, scenarios[action.scenario])


def _aliases(at: Path, service: ServiceEntry) -> Iterator[Problem]:
    owners = {name: name for name in service.actions}
    for name, action in service.actions.items():
        for alias in action.aliases:
            if alias in owners:
                yield Problem(
                    (*at, "actions", name, "aliases", alias),
                    f"{shown(alias)} already names the action {shown(owners[alias])}; remove it",
                )
            owners.setdefault(alias, name)


def _routes(at: Path, service: ServiceEntry) -> Iterator[Problem]:
    if sum(len(action.routes) for action in service.actions.values()) > MAX_ROUTES:
        yield Problem(at, f"this service has more than {MAX_ROUTES:,} routes; split it in two")
        return
    tree: RouteTree[tuple[str, RouteEntry]] = RouteTree()
    for name, action in service.actions.items():
        for route in action.routes:
            here = (*at, "actions", name, "routes")
            label = f"{route.method} {shown(route.path)}"
            if fault := _placeholder_fault(route):
                yield Problem(here, f"{label} {fault}")
            if found := tree.overlapping(route.method, route.path):
                yield Problem(
                    here,
                    f"{label} and {shown(found[1].path)} of the action {shown(found[0])} can "
                    "match the same request; make them differ in the method or a fixed segment",
                )
            tree.add(route.method, route.path, (name, route))


def _placeholder_fault(route: RouteEntry) -> str | None:
    in_path = list(PLACEHOLDER.finditer(route.path))
    if len({found[1] for found in in_path}) < len(in_path):
        return "uses one placeholder twice; give each its own name"
    written = {found[0] for found in in_path}
    for found in PLACEHOLDER.finditer(route.resource or ""):
        if found[0] not in written:
            fix = did_you_mean(found[0], written, otherwise="use only those of the path")
            return f"has no placeholder {shown(found[0])} for its resource; {fix}"
    return None
