"""The organisation as the rules see it: who exists, what they hold, and what can be called."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

APPROVE = "org:agents:approve"
OPERATE = "org:agents:operate"
AUDIT = "org:audit:read"
ADMIN = "org:admin"

SERVICE_PREFIX = "service:"
# The ledger names these two as the authors of what no person or agent did.
PROTEM = "protem"
TEMPORAL = "temporal"

Kind = Literal["person", "agent", "service"]
EnforcedBy = Literal["caller", "proxy", "resource"]


@dataclass(frozen=True, slots=True)
class Person:
    name: str
    scopes: frozenset[str] = frozenset()
    display_name: str | None = None
    _prefixes: tuple[str, ...] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        prefixes = tuple(scope[:-1] for scope in self.scopes if scope.endswith(":*"))
        object.__setattr__(self, "_prefixes", prefixes)

    def holds(self, scope: str) -> bool:
        return scope in self.scopes or scope.startswith(self._prefixes)

    def covers(self, scenario: "Scenario") -> bool:
        return not self.scopes.isdisjoint(scenario.scopes) or any(map(self.holds, scenario.scopes))


@dataclass(frozen=True, slots=True)
class Scenario:
    name: str
    scopes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Route:
    """`path` and `resource` are templates whose `{names}` each stand for one whole segment."""

    method: str
    path: str
    resource: str


@dataclass(frozen=True, slots=True)
class Action:
    name: str
    scope: str
    scenario: Scenario
    approvers: int = 1
    max_ttl_seconds: int = 3600
    routes: tuple[Route, ...] = ()
    free: bool = False
    """An MCP tool that passes on the allowlist alone. It has no scope or scenario."""


@dataclass(frozen=True, slots=True)
class Secret:
    """Where an upstream's secret is found, and how it is presented. Never the secret itself."""

    env: str | None = None
    file: str | None = None
    """A relative path starts at the data folder."""
    header: str = "Authorization"
    prefix: str = "Bearer "
    variable: str | None = None
    """For a stdio MCP server: the environment variable that it reads the secret from."""


@dataclass(frozen=True, slots=True)
class Upstream:
    url: str | None = None
    command: tuple[str, ...] = ()
    secret: Secret | None = None


@dataclass(frozen=True, slots=True)
class Service:
    name: str
    actions: Mapping[str, Action]
    """By name and by each alias. An MCP service's actions are named after its tools."""
    data_class: Literal["internal", "regulated"] = "regulated"
    enforced_by: EnforcedBy = "caller"
    kind: Literal["tool", "agent"] = "tool"
    protocol: Literal["http", "mcp"] = "http"
    upstream: Upstream | None = None


@dataclass(frozen=True, slots=True)
class Agent:
    name: str
    owner: str
    services: frozenset[str] = frozenset()
    acts_for: frozenset[str] = frozenset()
    broker_for: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Organisation:
    people: Mapping[str, Person] = field(default_factory=dict)
    agents: Mapping[str, Agent] = field(default_factory=dict)
    services: Mapping[str, Service] = field(default_factory=dict)
    scenarios: Mapping[str, Scenario] = field(default_factory=dict)
    suspended: frozenset[str] = frozenset()
    """Kept in the store, not the file, so that applying a file never lifts a suspension."""

    @cached_property
    def approvers(self) -> tuple[str, ...]:
        return tuple(sorted(name for name in self.people if self.holds(name, APPROVE)))

    def kind_of(self, name: str) -> Kind | None:
        """People, agents and `service:<name>` share one namespace."""
        if name in self.agents:
            return "agent"
        if name in self.people:
            return "person"
        if name.startswith(SERVICE_PREFIX) and name.removeprefix(SERVICE_PREFIX) in self.services:
            return "service"
        return None

    def holds(self, name: str, scope: str) -> bool:
        person = self.people.get(name)
        return person is not None and name not in self.suspended and person.holds(scope)

    def action(self, service: str, name: str) -> Action | None:
        found = self.services.get(service)
        return found.actions.get(name) if found else None

    def sees_all(self, name: str) -> bool:
        return self.holds(name, OPERATE) or self.holds(name, AUDIT)

    def speaks_for(self, name: str, actor: str) -> bool:
        """Whether `name` is that agent, or a broker that serves it."""
        agent = self.agents.get(name)
        return agent is not None and (name == actor or actor in agent.broker_for)

    def may_ask_about(self, name: str, actor: str, subject: str | None) -> bool:
        """Whether what `actor` does for `subject` is the business of `name`, approvers aside."""
        agent = self.agents.get(actor)
        return (
            self.speaks_for(name, actor)
            or name == subject
            or (agent is not None and name == agent.owner)
            or self.sees_all(name)
        )

    def action_name(self, typed: str) -> str:
        """The name that records give an action, if `typed` is an alias of one and nothing else."""
        names = {s.actions[typed].name for s in self.services.values() if typed in s.actions}
        return names.pop() if len(names) == 1 else typed
