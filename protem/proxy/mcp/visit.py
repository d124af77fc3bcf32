"""One authenticated HTTP request to `/mcp/{service}`, read strictly."""

from dataclasses import dataclass, field
from typing import Any

from starlette.requests import Request

from protem.api.authz import (
    ACTOR,
    AUTHORIZATION,
    ON_BEHALF_OF,
    SERVICE,
    TASK,
    CallHeaders,
    single_headers,
    token_in,
)
from protem.api.routing import read_body
from protem.domain import access, arguments
from protem.domain.errors import Forbidden, Invalid
from protem.domain.organisation import Organisation, Service
from protem.domain.text import CONTROL
from protem.operations import identity
from protem.operations.context import Caller, Context
from protem.operations.limits import check_lengths

PREFIX = "/mcp/"
SESSION = b"mcp-session-id"


@dataclass(frozen=True, slots=True)
class Visit:
    token: bytes = field(repr=False)
    caller: Caller
    service: str
    task: str
    actor: str | None
    subject: str | None
    session: str | None
    """Tells apart clients that share a token. Nothing is kept for it, and it grants nothing."""
    body: bytes
    method: object
    params: dict[str, Any]

    def reach(self, org: Organisation) -> tuple[str, Service]:
        """The subject and the service, if this agent may speak MCP to it. Raises `Forbidden`."""
        if self.actor not in (None, self.caller.name):
            raise Forbidden("actor_mismatch", f"This token does not speak for {self.actor}.")
        subject, service = access.reach(org, self.caller.name, self.subject, self.service)
        if service.protocol != "mcp":
            raise Forbidden("wrong_enforcement_point", f"{service.name} is not an MCP service.")
        return subject, service


async def read_visit(ctx: Context, read: CallHeaders, request: Request) -> Visit:
    wanted = (AUTHORIZATION, TASK, ACTOR, ON_BEHALF_OF, SESSION)
    headers = single_headers(request.scope["headers"], wanted)
    token = token_in(headers)
    caller, _ = await identity.recognise(ctx, token)
    body = await read_body(request, ctx.settings.max_body_bytes)
    message = arguments.parse_json(body) if request.method == "POST" else {}
    if not isinstance(message, dict) or not isinstance(params := message.get("params", {}), dict):
        raise Invalid("invalid_request", "Send one JSON-RPC message, whose params are an object.")
    if message.get("method") == "tools/call":
        tool = params.get("name")
        if not tool or not isinstance(tool, str) or CONTROL.search(tool):
            raise Invalid("invalid_request", "Name the tool in plain text.")
        check_lengths(ctx.settings, {"name": tool})
    service = request.scope["path"].removeprefix(PREFIX).removesuffix("/").encode()
    return Visit(
        token=token,
        caller=caller,
        service=read.required({SERVICE: service or b"/"}, SERVICE),
        task=read.optional(headers, TASK) or f"mcp-{caller.id}",
        actor=read.optional(headers, ACTOR),
        subject=read.optional(headers, ON_BEHALF_OF),
        session=read.optional(headers, SESSION),
        body=body,
        method=message.get("method"),
        params=params,
    )
