"""The notices file: the channels through which approvers are told, and whom each reaches.

It holds secrets, so no message from here quotes a URL or a secret.
"""

import base64
import re
from collections.abc import Callable, Iterator
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, HttpUrl, ValidationError, model_validator
from pydantic_core import ErrorDetails

from protem.domain.errors import Invalid
from protem.domain.messages import Body, Name, PersonName
from protem.domain.orgfile import Problem, did_you_mean, line_of, read_yaml

Event = Literal["requested", "approved", "denied", "expired", "revoked"]

# Standard Webhooks asks for a key of 24 to 64 bytes.
_LEAST_KEY_BYTES = 24
_MAKE_SECRET = "make one with: echo whsec_$(openssl rand -base64 32)"


def _channel_name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", value):
        raise ValueError("a channel's name is 1 to 64 letters, digits, '-' and '_'")
    return value


def _http_url(value: str) -> str:
    try:
        return str(HttpUrl(value))
    except ValidationError:
        raise ValueError("'webhook' takes an https:// or http:// URL") from None


def _signing_secret(value: str) -> str:
    try:
        key = base64.b64decode(value.removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < _LEAST_KEY_BYTES:
        raise ValueError(
            f"'secret' takes whsec_ and {_LEAST_KEY_BYTES} or more bytes in base64; {_MAKE_SECRET}"
        )
    return value


class Channel(Body):
    webhook: Annotated[str, AfterValidator(_http_url)] | None = Field(default=None, repr=False)
    secret: Annotated[str, AfterValidator(_signing_secret)] | None = Field(default=None, repr=False)
    apprise: str | None = Field(default=None, repr=False)
    people: frozenset[PersonName] = frozenset()
    scenarios: frozenset[Name] = frozenset()
    each_approver: bool = False
    events: frozenset[Event] = Field(default=frozenset(get_args(Event)), min_length=1)

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if bool(self.webhook) == bool(self.apprise):
            raise ValueError("give the channel either 'webhook' or 'apprise'")
        if self.webhook and not self.secret:
            raise ValueError(f"a webhook is signed, so give it a 'secret'; {_MAKE_SECRET}")
        if self.apprise and self.secret:
            raise ValueError("only a webhook takes a 'secret'; remove it")
        if not (self.people or self.scenarios or self.each_approver):
            raise ValueError(
                "say whom the channel reaches, with 'people', 'scenarios' or 'eachApprover: true'"
            )
        return self


class _File(Body):
    version: Literal["1"]
    channels: dict[Annotated[str, AfterValidator(_channel_name)], Channel]


def parse(data: bytes, fault_of: Callable[[Channel], str | None]) -> dict[str, Channel]:
    """Raises Invalid, with a line and a cause for each problem. `fault_of` can add one."""
    try:
        document = read_yaml(data)
    except Invalid as error:
        causes = error.message.partition("\n")[2].replace("'people:'", "'channels:'")
        raise _refusal(causes) from None
    channels: dict[str, Channel] = {}
    try:
        channels = _File.model_validate(document, by_name=False).channels
        problems = list(_faults(channels, fault_of))
    except ValidationError as error:
        problems = [Problem(e["loc"], _explain(e)) for e in error.errors()]
    if problems:
        lines = sorted((line_of(document, path), text) for path, text in problems)
        raise _refusal("\n".join(f"line {line}: {text}" for line, text in lines))
    return channels


def _faults(
    channels: dict[str, Channel], fault_of: Callable[[Channel], str | None]
) -> Iterator[Problem]:
    for name, channel in channels.items():
        if fault := fault_of(channel):
            yield Problem(("channels", name, "apprise"), fault)


def _explain(error: ErrorDetails) -> str:
    path, kind = error["loc"], error["type"]
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if kind == "extra_forbidden":
        # Not quoted: a URL that was pasted in the wrong place can be read as a key.
        known = [
            f.alias or "" for f in (_File if len(path) == 1 else Channel).model_fields.values()
        ]
        fix = did_you_mean(str(path[-1]), known, otherwise=f"use {', '.join(known)}")
        return f"this is not a key here; {fix}"
    key = path[2] if len(path) > 2 else path[0]
    if key == "version":
        return "start the file with 'version: 1'"
    if key == "channels":
        return "under 'channels:', write each channel's name, and its keys indented below that"
    if kind == "frozen_set_type":
        return f"'{key}' takes a list; write [a, b]"
    return f"in '{key}': {error['msg']}"


def _refusal(causes: str) -> Invalid:
    return Invalid("invalid_notices", f"PROTEM_NOTICES_FILE is not valid.\n{causes}")
