"""Turning a template into a page, with the headers that every console answer carries."""

from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from protem.console import assets, wording

SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    # Under "no-referrer" a browser sends `Origin: null` with our own forms.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}

templates = Environment(
    loader=PackageLoader("protem.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals["asset"] = assets.url_of
templates.filters.update(wording.FILTERS)


def render(request: Request, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    """The header shows who is signed in, if anyone is."""
    context = {"session": getattr(request.state, "session", None), **context}
    page = templates.get_template(template).render(request=request, **context)
    return HTMLResponse(page, status, SECURITY_HEADERS)


def redirect(location: str) -> RedirectResponse:
    return RedirectResponse(location, 303, SECURITY_HEADERS)


def attachment(filename: str) -> dict[str, str]:
    """The headers of a file that is saved, and never shown."""
    return SECURITY_HEADERS | {"Content-Disposition": f'attachment; filename="{filename}"'}
