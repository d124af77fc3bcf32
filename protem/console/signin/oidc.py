"""Single sign-on: OpenID Connect's authorization code flow, with PKCE, state and nonce."""

import asyncio
import hmac
import logging
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import httpx2
import msgspec
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth, StarletteOAuth2App
from fastapi import APIRouter, Request, Response

from protem.api.routing import Ctx
from protem.console.rendering import redirect
from protem.console.signin import cookies
from protem.console.signin.pages import signin_page
from protem.console.signin.session import enter, local_page
from protem.domain.errors import Forbidden, NotFound, ProtemError, Unauthenticated, Unavailable
from protem.domain.text import visible
from protem.operations import sessions
from protem.settings import Settings

log = logging.getLogger(__name__)

_CALLBACK = "/signin/oidc/callback"
_ATTEMPT_SECONDS = 900
_PATIENCE_SECONDS = 20

router = APIRouter()


class _Attempt(msgspec.Struct):
    """Kept in the browser's cookie, so that any replica can finish what another began."""

    state: str
    nonce: str
    verifier: str
    page: str


@router.get("/signin/oidc")
async def begin(request: Request, ctx: Ctx) -> Response:
    settings, page = ctx.settings, local_page(request.query_params.get("next"))
    try:
        async with _provider(settings) as provider:
            asked = await provider.create_authorization_url(settings.url + _CALLBACK)
    except ProtemError as error:
        return await signin_page(request, ctx, page, error)
    attempt = _Attempt(asked["state"], asked["nonce"], asked["code_verifier"], page)
    packed = urlsafe_b64encode(msgspec.json.encode(attempt)).decode()
    response = redirect(asked["url"])
    cookies.write(response, settings, "oidc", packed, _ATTEMPT_SECONDS)
    return response


@router.get(_CALLBACK)
async def finish(request: Request, ctx: Ctx) -> Response:
    settings = ctx.settings
    try:
        attempt = _own_attempt(request, settings)
    except ProtemError as error:
        return await signin_page(request, ctx, None, error)
    try:
        claims = await _verified_claims(settings, attempt, request.query_params)
        opened = await sessions.open_with_oidc(ctx, _name_in(claims, settings.oidc_claim))
        response: Response = await enter(request, ctx, opened, attempt.page)
    except ProtemError as error:
        response = await signin_page(request, ctx, attempt.page, error)
    cookies.clear(response, settings, "oidc")
    return response


def _own_attempt(request: Request, settings: Settings) -> _Attempt:
    foreign = Unauthenticated(
        "wrong_state", "That sign-in was not begun in this browser, or took too long. Try again."
    )
    try:
        packed = urlsafe_b64decode(cookies.read(request, settings, "oidc"))
        attempt = msgspec.json.decode(packed, type=_Attempt)
    except ValueError:
        raise foreign from None
    state = request.query_params.get("state", "")
    # Authlib skips the check of an empty nonce.
    if not (attempt.nonce and hmac.compare_digest(state.encode(), attempt.state.encode())):
        raise foreign
    return attempt


async def _verified_claims(
    settings: Settings, attempt: _Attempt, answer: Mapping[str, str]
) -> Mapping[str, Any]:
    if "code" not in answer:
        raise _refused(answer.get("error", "no code"))
    async with _provider(settings) as provider:
        token = await provider.fetch_access_token(
            settings.url + _CALLBACK, code=answer["code"], code_verifier=attempt.verifier
        )
        # Checks the signature, issuer, audience, times and nonce.
        claims = await provider.parse_id_token(token, attempt.nonce)
        if claims is None:
            raise _refused("no ID token")
        complete = settings.oidc_claim in claims and (
            settings.oidc_claim != "email" or "email_verified" in claims
        )
        if complete or "userinfo_endpoint" not in provider.server_metadata:
            return claims
        # A provider may keep a scope's claims for this endpoint. Its `sub` must be the token's.
        return await provider.userinfo(token={**token, "userinfo": claims})


def _name_in(claims: Mapping[str, Any], claim: str) -> str:
    name = claims.get(claim)
    if not isinstance(name, str):
        raise Forbidden(
            "claim_missing",
            f"Your provider did not send the claim '{claim}'. "
            "Ask an administrator to check PROTEM_OIDC_CLAIM and PROTEM_OIDC_SCOPE.",
        )
    # Amazon Cognito sends the flag as text.
    if claim == "email" and claims.get("email_verified") not in (True, "true"):
        raise Forbidden(
            "email_unverified",
            f"Your provider has not verified {visible(name)}. Verify it there, and try again.",
        )
    return name


def _refused(cause: str) -> Unauthenticated:
    log.warning("A single sign-on was refused: %s", visible(cause[:200]))
    return Unauthenticated(
        "oidc_refused",
        f"The provider's answer was refused ({cause[:200]}). Try again, or tell an administrator.",
    )


@asynccontextmanager
async def _provider(settings: Settings) -> AsyncIterator[StarletteOAuth2App]:
    """The client, with whatever goes wrong in using it raised as one of Protem's errors."""
    if not settings.oidc_issuer:
        raise NotFound("not_found", "This Protem has no single sign-on. Use a token or a link.")
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            yield _client(settings)
    except AuthlibBaseError as error:
        raise _refused(str(error)) from None
    except (httpx2.HTTPError, TimeoutError, ValueError, RuntimeError) as error:
        log.warning("The provider at %s cannot be used: %r", settings.oidc_issuer, error)
        raise Unavailable(
            "oidc_unavailable", "The sign-on provider did not answer. Try again shortly."
        ) from None


@cache
def _client(settings: Settings) -> StarletteOAuth2App:
    """One for the process, since it keeps the provider's metadata and keys."""
    issuer, secret = settings.oidc_issuer or "", settings.oidc_client_secret
    scope = " ".join(dict.fromkeys(["openid", *settings.oidc_scope.split()]))
    client = OAuth().register(
        "provider",
        client_id=settings.oidc_client_id,
        client_secret=secret.get_secret_value() if secret else None,
        issuer=issuer,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": scope, "code_challenge_method": "S256"},
    )
    assert isinstance(client, StarletteOAuth2App)
    return client
