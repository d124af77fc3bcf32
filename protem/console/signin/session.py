"""Who is at the browser, and whether they themselves sent this request."""

import hmac
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated
from urllib.parse import parse_qsl, urlencode, urlsplit

from fastapi import Depends, HTTPException, Request
from fastapi.responses import RedirectResponse

from protem.api.routing import Ctx, read_body
from protem.console.rendering import redirect
from protem.console.signin import cookies
from protem.domain.errors import Forbidden, Malformed, Unauthenticated
from protem.domain.messages.sessions import HOME, is_local_page
from protem.operations import sessions
from protem.operations.context import Caller, Context

_SAFE_METHODS = ("GET", "HEAD")
_MOST_FIELDS = 100


@dataclass(frozen=True, slots=True)
class SignedIn:
    caller: Caller
    csrf: str = field(repr=False)
    form: Mapping[str, str] = field(repr=False)
    """The posted fields. `fastapi.Form` would read them before the session, and with no limit."""


async def recognise(request: Request, ctx: Context) -> SignedIn | None:
    """The browser's session, if it has one. This alone permits no change."""
    secret = cookies.read(request, ctx.settings, "session")
    if not secret:
        return None
    try:
        caller = await sessions.resume(ctx, secret)
    except (Unauthenticated, Forbidden):
        return None
    session = SignedIn(caller, hmac.new(secret.encode(), b"csrf", "sha256").hexdigest(), {})
    # Kept on the request, so that an error page too shows who is signed in.
    request.state.session = session
    return session


async def _signed_in(request: Request, ctx: Ctx) -> SignedIn:
    session = await recognise(request, ctx)
    if session is None:
        location = f"/signin?{urlencode({'next': _page_to_return_to(request)})}"
        raise HTTPException(303, "Sign in first", {"Location": location})
    if request.method in _SAFE_METHODS:
        return session
    form = await own_form(request, ctx)
    given = request.headers.get("x-csrf-token") or form.get("csrf", "")
    if not hmac.compare_digest(given.encode(), session.csrf.encode()):
        raise Forbidden("csrf", "This page is out of date. Reload it, and try again.")
    return replace(session, form=form)


Session = Annotated[SignedIn, Depends(_signed_in)]


async def still_signed_in(ctx: Context, session: SignedIn) -> bool:
    return await sessions.is_live(ctx, session.caller)


async def own_form(request: Request, ctx: Context) -> dict[str, str]:
    """A URL-encoded form, unless the browser says that another site posted it."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    own_origins = (None, ctx.settings.url, f"{request.url.scheme}://{request.url.netloc}")
    # Browsers send Sec-Fetch-Site to HTTPS and loopback only, and Origin everywhere.
    if site not in ("same-origin", "none") and (site is not None or origin not in own_origins):
        raise Forbidden("csrf", "Another site sent this form. Open Protem itself, and try again.")
    body = await read_body(request, ctx.settings.max_body_bytes)
    try:
        fields = parse_qsl(
            body.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MOST_FIELDS
        )
    except ValueError:
        raise Malformed("invalid_form", "The form cannot be read. Reload the page.") from None
    return dict(fields)


def local_page(target: str | None) -> str:
    return target if target and is_local_page(target) else HOME


def _page_to_return_to(request: Request) -> str:
    """What was posted is not posted again: one returns to the page that had the form."""
    if request.method in _SAFE_METHODS:
        path, query = request.scope["raw_path"].decode("latin-1"), request.url.query
    else:
        try:
            _, _, path, query, _ = urlsplit(request.headers.get("referer", ""))
        except ValueError:
            return HOME
    return local_page(f"{path}?{query}" if query else path)


async def enter(
    request: Request, ctx: Context, opened: sessions.Opened, page: str | None
) -> RedirectResponse:
    """Give the browser its new session, in place of any that it had."""
    session, secret = opened
    await sessions.close(ctx, cookies.read(request, ctx.settings, "session"))
    response = redirect(local_page(page))
    seconds = (session.expires_at - session.created_at) // 1000
    cookies.write(response, ctx.settings, "session", secret, seconds)
    return response
