"""What a tool's call means to Protem: an action on one resource."""

import json
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from string import Formatter
from typing import Any

from protem.domain import resources
from protem.domain.errors import Forbidden, Invalid
from protem.sdk.langgraph.errors import Misconfigured
from protem.sdk.resources import resource


@dataclass(frozen=True, slots=True)
class Rule:
    """By default a request is for one call with exactly its arguments."""

    action: str
    resource: str
    """`<service>:/<path>`, where `{name}` stands for the tool's argument of that name."""
    _: KW_ONLY
    ttl_seconds: int | None = None
    ask_for: str | None = None
    """Ask instead for any number of calls on this resource, which may end in `/*`."""
    behind_gateway: bool = False
    """A gateway spends the use and sees no arguments, so the gate only checks."""

    def __post_init__(self) -> None:
        try:
            sample = dict.fromkeys(self.fields, "x")
            one, wanted = self.resource_of(sample), self.wanted_for(sample)
        except (Forbidden, ValueError) as error:
            raise Misconfigured("invalid_rule", f"Mend the rule {self}. {error}") from None
        if not resources.covers(wanted, one):
            raise Misconfigured("invalid_rule", f"{self.ask_for} does not cover {self.resource}.")

    @property
    def service(self) -> str:
        return resources.service_of(self.resource)

    @property
    def fields(self) -> set[str]:
        parts = Formatter().parse(self.resource + (self.ask_for or ""))
        return {name for _, name, _, _ in parts if name is not None}

    def resource_of(self, arguments: Mapping[str, Any]) -> str:
        return _fill(self.resource, arguments)

    def wanted_for(self, arguments: Mapping[str, Any]) -> str:
        template = self.ask_for or self.resource
        if not resources.is_glob(template):
            return _fill(template, arguments)
        # The last segment is the author's glob, which no argument may be.
        return _fill(template[:-1] + "x", arguments)[:-1] + "*"


def _fill(template: str, arguments: Mapping[str, Any]) -> str:
    service, separator, path = template.partition(":/")
    if not separator or "{" in service:
        raise ValueError("A resource is <service>:/<path>, with arguments in its path only.")
    return resource(service, *(_segment(part, arguments) for part in path.split("/")))


def _segment(template: str, arguments: Mapping[str, Any]) -> str:
    text = ""
    for literal, name, spec, conversion in Formatter().parse(template):
        text += literal
        if name is None:
            continue
        if spec or conversion or not name.isidentifier():
            raise ValueError("Between braces goes the name of one of the tool's arguments.")
        value = arguments.get(name)
        if type(value) not in (str, int) or value == "":
            given = json.dumps(value, default=str)[:80]
            raise Invalid(
                "invalid_arguments", f"{name} must be a name or a whole number, and is {given}."
            )
        text += str(value)
    return text
