"""The keys of the organisation file. Each docstring is a description in the JSON Schema."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from protem.domain.organisation import ADMIN, EnforcedBy
from protem.domain.orgfile._types import (
    Addressable,
    DisplayName,
    Header,
    HeaderWord,
    HeldScope,
    MayBeEmpty,
    Name,
    Number,
    PersonName,
    Prefix,
    Scope,
    Several,
    Template,
    Text,
    Url,
    Variable,
    Word,
    after,
    before,
)

MAX_APPROVERS = 10
MAX_TTL_SECONDS = 30 * 24 * 3600

Method = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]


class Entry(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", frozen=True, use_attribute_docstrings=True
    )


class PersonEntry(Entry):
    """Someone who owns agents, approves, operates, audits or administers."""

    display_name: DisplayName | None = None
    """Shown beside the person's name."""
    roles: Several[Word] = ()
    """Roles whose scopes the person holds."""
    scopes: Several[HeldScope] = ()
    """Scopes held directly. One that ends in :* covers all that begin with it."""
    blocked: bool = False
    """If true, the file is refused when it gives this person anything under org:agents:."""


class RoleEntry(Entry):
    """A named set of scopes."""

    scopes: Several[HeldScope] = ()
    """Held by everyone who has the role."""


class ScenarioEntry(Entry):
    """An area of work."""

    scopes: Several[Scope]
    """An approver, and the person an agent acts for, must hold at least one of these."""


class RouteEntry(Entry):
    """An HTTP request that stands for the action."""

    method: Annotated[
        Method, before(lambda typed: typed.upper() if isinstance(typed, str) else typed)
    ]
    """The request's method. GET does not include HEAD."""
    path: Template
    """{name} matches one whole segment; {name...}, last, matches one or more."""
    resource: Template | None = None
    """The resource's path, using the path's placeholders. By default, the path."""

    def __lt__(self, other: "RouteEntry") -> bool:
        return (self.path, self.method) < (other.path, other.method)


def _with_resource(route: RouteEntry) -> RouteEntry:
    return route.model_copy(update={"resource": route.resource or route.path})


class ActionEntry(Entry):
    """Something that an agent can do to a service. For an MCP service, a tool."""

    scope: Scope | None = None
    """The scope that the action uses: one of its scenario's. Required unless free."""
    scenario: HeaderWord | None = None
    """The scenario whose people may approve it. Required unless free."""
    aliases: Several[HeaderWord] = ()
    """Other names for the action."""
    approvers: Annotated[int, Field(ge=1, le=MAX_APPROVERS), Number] = 1
    """How many different people must approve."""
    max_ttl_seconds: Annotated[int, Field(ge=1, le=MAX_TTL_SECONDS), Number] = 3600
    """The longest that a grant may last."""
    routes: Several[Annotated[RouteEntry, after(_with_resource)]] = ()
    """The HTTP requests that stand for the action."""
    free: bool = False
    """If true, this MCP tool passes on the agent's allowlist alone."""


class SecretEntry(Entry):
    """Where the upstream's secret is found. Give env or file, never the secret itself."""

    env: Variable | None = None
    """An environment variable of the Protem server."""
    file: Name | None = None
    """A file on the Protem server. A relative path starts at the data folder."""
    header: Header = "Authorization"
    """With a url: the header that carries the secret."""
    prefix: Prefix | None = None
    """With a url: text before the secret. By default "Bearer " in Authorization, else none."""
    variable: Variable | None = None
    """With a command: the environment variable from which it reads the secret."""


def _with_prefix(secret: SecretEntry) -> SecretEntry:
    if secret.prefix is not None or secret.variable:
        return secret
    usual = "Bearer " if secret.header == "Authorization" else ""
    return secret.model_copy(update={"prefix": usual})


class UpstreamEntry(Entry):
    """Where the proxy sends an allowed call. Give url or command."""

    url: Url | None = None
    """An http or https URL with no credentials, query or fragment."""
    command: tuple[Text, ...] = ()
    """A stdio MCP server: the program, then each argument. No shell is used."""
    secret: Annotated[Annotated[SecretEntry, after(_with_prefix)] | None, MayBeEmpty] = None
    """Added to a call after it is allowed. The agent never sees it."""


class ServiceEntry(Entry):
    """Something that agents call."""

    data_class: Literal["internal", "regulated"] = "regulated"
    """Every call to a regulated service needs a grant."""
    enforced_by: EnforcedBy = "caller"
    """Who stops a call: a gateway or the SDK (caller), Protem (proxy), or its own gate."""
    kind: Literal["tool", "agent"] = "tool"
    """What X-Palonexus-Target-Kind calls it."""
    protocol: Literal["http", "mcp"] = "http"
    """An mcp service is enforced by proxy, and its actions are named after its tools."""
    upstream: UpstreamEntry | None = None
    """Required with enforcedBy: proxy, optional with resource, refused with caller."""
    actions: Annotated[dict[HeaderWord, ActionEntry], MayBeEmpty] = {}
    """By name. Anything that is not listed is refused."""


class AgentEntry(Entry):
    """An AI agent."""

    owner: PersonName
    """The person who answers for the agent, and for whom it acts by default."""
    services: Several[Addressable] = ()
    """The allowlist: the only services that it may reach."""
    acts_for: Several[PersonName] = ()
    """Other people for whom it may act."""
    broker_for: Several[Addressable] = ()
    """Agents for which it may request and read delegations, but never call."""


class OrgFile(Entry):
    """A Protem organisation: who exists, what they hold, and what agents can call."""

    version: Annotated[Literal[1], Number]
    """The version of this format."""
    people: Annotated[dict[PersonName, Annotated[PersonEntry, MayBeEmpty]], MayBeEmpty]
    """By name, compared without case. At least one must hold org:admin."""
    roles: Annotated[dict[Word, Annotated[RoleEntry, MayBeEmpty]], MayBeEmpty] = {}
    """By name."""
    scenarios: Annotated[dict[HeaderWord, ScenarioEntry], MayBeEmpty] = {}
    """By name."""
    services: Annotated[dict[Addressable, Annotated[ServiceEntry, MayBeEmpty]], MayBeEmpty] = {}
    """By name."""
    agents: Annotated[dict[Addressable, AgentEntry], MayBeEmpty] = {}
    """By name."""

    def to_json(self) -> str:
        """The stored form: the same meaning gives the same text."""
        # Defaults are written out, so that changing one never changes a stored file's meaning.
        plain = self.model_dump(by_alias=True, exclude_none=True)
        # Not escaped, since `parse` reads this too, and YAML has no surrogate pairs.
        return json.dumps(plain, ensure_ascii=False, sort_keys=True, separators=(",", ":"))


SECTIONS = ("people", "roles", "scenarios", "services", "agents")


def load(json_text: str) -> OrgFile:
    """What `to_json` wrote. It was checked when it was parsed, and is not checked again."""
    return OrgFile.model_validate_json(json_text)


def bootstrap() -> OrgFile:
    """The organisation before any file has been applied."""
    return OrgFile.model_validate({"version": 1, "people": {"admin": {"scopes": [ADMIN]}}})


def json_schema() -> dict[str, Any]:
    """The file's shape, for editors. `parse` also checks references and routes."""
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, **OrgFile.model_json_schema(), "title": "Protem organisation"}
