"""What every `/v1` route shares: the caller is known first, then the body is read as JSON."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from protem.domain.arguments import parse_json
from protem.domain.errors import Invalid, Malformed, TooLarge
from protem.domain.messages import Failure
from protem.operations import identity
from protem.operations.context import Caller, Context

_BODY_PATIENCE_SECONDS = 30

_FAILURES = {
    400: "The request cannot be read.",
    401: "The token is missing, unknown, expired or revoked.",
    403: "The caller may not do this.",
    404: "There is no such thing that the caller may see.",
    409: "It is no longer in a state that permits this.",
    413: "The body is past its limit.",
    422: "The input breaks a rule.",
    429: "Over a rate or a cap. See `Retry-After`.",
    503: "Protem cannot decide or record now.",
}


def failures(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Failure, "description": _FAILURES[status]} for status in statuses}


def bearer(authorization: bytes) -> bytes:
    """The token in an `Authorization` header, or nothing."""
    return authorization[7:].strip() if authorization[:7].lower() == b"bearer " else b""


def token_of(request: Request) -> bytes:
    given = [value for name, value in request.headers.raw if name == b"authorization"]
    if len(given) > 1:
        raise Malformed("repeated_header", "Send the header authorization once.")
    return bearer(given[0]) if given else b""


async def read_body(request: Request, limit: int) -> bytes:
    """Refuses at once a body that is, or says it will be, past the limit."""
    too_large = TooLarge("too_large", f"The body may have {limit} bytes at most.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_PATIENCE_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise Malformed(
            "incomplete_body", "The body did not arrive whole. Send it again."
        ) from None
    return bytes(body)


class _JsonRequest(Request):
    """A request whose body has been read, and is JSON whatever its `Content-Type` said."""

    def __init__(self, request: Request, body: bytes) -> None:
        others = (pair for pair in request.headers.raw if pair[0] != b"content-type")
        request.scope["headers"] = [*others, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self._body = body or b"{}"
        self._json = parse_json(self._body)


def _check_query(query: bytes, known: set[str]) -> None:
    """FastAPI would drop what it does not expect, and `approve?maxUses=1` would set no limit."""
    try:
        names = [name for name, _ in parse_qsl(query.decode(), True, errors="strict")]
    except UnicodeError:
        raise Malformed("invalid_query", "Send the query in percent-encoded UTF-8.") from None
    seen = set()
    for name in names:
        if name not in known:
            raise Invalid(
                "invalid_request",
                f"Mend the request. This call has no query parameter {name[:80]}. See /docs.",
            )
        if name in seen:
            raise Invalid("invalid_request", f"Mend the request. Give {name} once in the query.")
        seen.add(name)


class _Route(APIRoute):
    def _query_names(self) -> set[str]:
        names = set()
        for param in self.dependant.query_params:
            kind = param.field_info.annotation
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                for name, field in kind.model_fields.items():
                    names |= {name, field.alias or name}
            else:
                names.add(param.alias)
        return names

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, known = super().get_route_handler(), self._query_names()

        async def authenticated(request: Request) -> Response:
            ctx = await _context(request)
            request.state.caller = await identity.authenticate(ctx, token_of(request))
            _check_query(request.scope["query_string"], known)
            if self.body_field is not None:
                body = await read_body(request, ctx.settings.max_body_bytes)
                request = _JsonRequest(request, body)
            response = await handle(request)
            response.headers["Cache-Control"] = "no-store"
            response.headers["X-Content-Type-Options"] = "nosniff"
            return response

        return authenticated


def api_router(tag: str) -> APIRouter:
    """A router under `/v1` on which no route can be reached without a token."""
    return APIRouter(
        prefix="/v1",
        tags=[tag],
        route_class=_Route,
        # Only so that the OpenAPI document says so. `_Route` does the work.
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        responses=failures(400, 401, 403, 413, 422, 429, 503),
    )


async def _context(request: Request) -> Context:
    ctx: Context = request.app.state.ctx
    return ctx


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


Ctx = Annotated[Context, Depends(_context)]
Who = Annotated[Caller, Depends(_caller)]
Id = Annotated[str, Path(max_length=256, pattern=r"^[^\x00-\x1f]+$")]
