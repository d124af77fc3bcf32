"""The console's cookies."""

from typing import Literal
from urllib.parse import urlsplit

from fastapi import Request, Response

from protem.settings import Settings

Cookie = Literal["session", "oidc"]


def _name(settings: Settings, cookie: Cookie) -> str:
    # Browsers share a host's cookies among its ports, so each Protem names its own.
    port = urlsplit(settings.url).port
    return f"{'__Host-' if _secure(settings) else ''}protem-{cookie}{f'-{port}' if port else ''}"


def _secure(settings: Settings) -> bool:
    return settings.url.startswith("https:")


def read(request: Request, settings: Settings, cookie: Cookie) -> str:
    return request.cookies.get(_name(settings, cookie), "")


def write(response: Response, settings: Settings, cookie: Cookie, value: str, seconds: int) -> None:
    # Lax, not Strict: a link in a notice must arrive signed in.
    response.set_cookie(
        _name(settings, cookie),
        value,
        max_age=seconds,
        secure=_secure(settings),
        httponly=True,
        samesite="lax",
    )


def clear(response: Response, settings: Settings, cookie: Cookie) -> None:
    write(response, settings, cookie, "", 0)
