"""Every error leaves as `{"error": {"code", "message"}}`."""

import json
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from protem.domain.errors import Invalid, ProtemError, TooMany, Unauthenticated


def error_body(code: str, message: str) -> bytes:
    return json.dumps({"error": {"code": code, "message": message}}).encode()


def error_response(error: ProtemError, headers: dict[str, str] | None = None) -> Response:
    headers = dict(headers or {})
    if isinstance(error, TooMany):
        headers["Retry-After"] = str(max(error.retry_after, 1))
    if isinstance(error, Unauthenticated):
        headers["WWW-Authenticate"] = 'Bearer realm="protem"'
    return Response(
        error_body(error.code, error.message), error.status, headers, "application/json"
    )


def install(app: FastAPI) -> None:
    @app.exception_handler(ProtemError)
    async def refused(_: Request, error: ProtemError) -> Response:
        return error_response(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        # The input is not echoed: it may be large, or hold a secret.
        problems = (
            f"{'.'.join(map(str, e['loc'][1:] or e['loc']))[:80]}: "
            f"{e['msg'].removeprefix('Value error, ')}"
            for e in error.errors()[:10]
        )
        return error_response(
            Invalid("invalid_request", f"Mend the request. {'; '.join(problems)}.")
        )

    @app.exception_handler(HTTPException)
    async def unrouted(_: Request, error: HTTPException) -> Response:
        status = HTTPStatus(error.status_code)
        body = error_body(status.name.lower(), f"{error.detail}. The API is described at /docs.")
        return Response(body, status, error.headers, "application/json")

    @app.exception_handler(Exception)
    async def failed(_: Request, error: Exception) -> Response:
        return error_response(
            ProtemError("internal_error", "Protem failed. Its log has the cause.")
        )
