"""In the console an error is a page. The API keeps its JSON."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from protem.console.rendering import redirect, render
from protem.domain.errors import ProtemError, TooMany

_TITLES = {
    403: "Not allowed",
    404: "Nothing to show here",
    409: "Too late",
    429: "Too many requests",
    500: "Something went wrong",
    503: "Protem is unavailable",
}


def _page(request: Request, status: int, message: str) -> Response:
    title = _TITLES.get(status, "That did not work")
    return render(request, "error.html", status, title=title, message=message)


def _refused(request: Request, error: ProtemError) -> Response:
    page = _page(request, error.status, error.message)
    if isinstance(error, TooMany):
        page.headers["Retry-After"] = str(max(error.retry_after, 1))
    return page


def _invalid(request: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    return _page(request, 422, f"The address has a bad {first['loc'][-1]}: {first['msg']}.")


def _unrouted(request: Request, error: HTTPException) -> Response:
    if error.status_code == HTTPStatus.SEE_OTHER and error.headers:
        return redirect(error.headers["Location"])
    page = _page(request, error.status_code, "There is no page at this address. Check the link.")
    page.headers.update(error.headers or {})
    return page


def _failed(request: Request, _: Exception) -> Response:
    return _page(request, 500, "Protem failed. Its log has the cause.")


def _wants_page(request: Request) -> bool:
    if endpoint := request.scope.get("endpoint"):
        return bool(endpoint.__module__.startswith(__package__))
    accept = request.headers.get("accept", "")
    return "text/html" in accept and not request.url.path.startswith("/v1/")


def install(app: FastAPI) -> None:
    def prefer(kind: type[Exception], as_page: Callable[[Request, Any], Response]) -> None:
        as_json: Any = app.exception_handlers[kind]

        async def handle(request: Request, error: Exception) -> Response:
            return (
                as_page(request, error) if _wants_page(request) else await as_json(request, error)
            )

        app.add_exception_handler(kind, handle)

    prefer(ProtemError, _refused)
    prefer(RequestValidationError, _invalid)
    prefer(HTTPException, _unrouted)
    prefer(Exception, _failed)
