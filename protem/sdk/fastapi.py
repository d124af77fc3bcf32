"""The resource gate as a FastAPI dependency."""

from fastapi import HTTPException, Request, Response
from starlette.routing import get_route_path  # type: ignore[attr-defined]

from protem.sdk.client import AsyncClient
from protem.sdk.gate import Admission, AsyncGate, GateRefusal, GateRequest, as_on_the_wire


class ResourceGate:
    """`Depends(gate)` runs a route only for the holder of a live grant, and gives its `Admission`.

    `client` has the token of `service:<service>`. By default it is `AsyncClient()`.
    """

    def __init__(
        self,
        service: str,
        client: AsyncClient | None = None,
        *,
        ticket_source: str | None = None,
        max_body_bytes: int = 2**20,
    ) -> None:
        self._gate = AsyncGate(service, client, ticket_source=ticket_source)
        self._max_body_bytes = max_body_bytes

    async def __call__(self, request: Request, response: Response) -> Admission:
        # With no `Authorization` in the request, a shared cache would take the answer for public.
        response.headers["Cache-Control"] = "no-store"
        return await self.admit(request)

    async def admit(
        self, request: Request, *, action: str | None = None, resource: str | None = None
    ) -> Admission:
        """For a dependency of your own that names the action and the resource."""
        try:
            # Before the body, which is not read for a caller who has yet to be challenged.
            self._gate.presented(request.headers)
            seen = GateRequest(
                request.method,
                _path(request),
                request.headers,
                request.scope["query_string"],
                await self._body(request),
            )
            return await self._gate.admit(seen, action=action, resource=resource)
        except GateRefusal as refusal:
            raise HTTPException(
                refusal.status_code, refusal.body["error"], refusal.headers
            ) from refusal

    async def _body(self, request: Request) -> bytes:
        limit, body = self._max_body_bytes, bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise GateRefusal("too_large", f"The body may have {limit} bytes at most.", 413)
        except RuntimeError as error:
            error.add_note(
                "The gate must see the body's bytes, and Form or File parameters consume them. "
                "Use `await request.form()` inside the route instead."
            )
            raise
        # Where Starlette keeps a body that has been read, so that the route can read it too.
        request._body = bytes(body)
        return request._body


def _path(request: Request) -> str:
    """The part that the application routes on, as it was on the wire."""
    depth = get_route_path(request.scope).count("/")
    segments = as_on_the_wire(request.scope["raw_path"]).split("/")[1:]
    # Counted from the end, so that an encoded slash, which routing takes for a slash, stays in.
    return "/" + "/".join(segments[-depth:] if depth else [])
