"""Requests to one Protem, with one token."""

import json as jsonlib
import os
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

import httpx2
from pydantic import BaseModel, ValidationError

from protem.domain.errors import Invalid, Unauthenticated
from protem.sdk._steps import Steps
from protem.sdk.errors import error_in, unexpected

LOCAL_URL = "http://127.0.0.1:9191"

Model = TypeVar("Model", bound=BaseModel)
Fields = BaseModel | Mapping[str, Any]


def checked(model: type[Model], **values: object) -> Model:
    """A request's body, held to the server's own rules before it is sent."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = "; ".join(
            ": ".join([*map(str, e["loc"]), e["msg"].removeprefix("Value error, ")])
            for e in error.errors()
        )
    raise Invalid("invalid_request", f"Mend the request. {problems}.")


def answer_in(response: httpx2.Response, model: type[Model]) -> Model:
    if not response.is_success:
        raise error_in(response)
    try:
        return model.model_validate_json(response.content)
    except ValidationError:
        raise unexpected(response) from None


def base_url(url: str) -> str:
    with suppress(httpx2.InvalidURL):
        parts = httpx2.URL(url)
        extra = parts.userinfo or parts.query or parts.fragment
        if parts.scheme in ("http", "https") and parts.host and not extra:
            return str(parts).rstrip("/")
    # It is not echoed, since it may hold a password, or be the token in the wrong place.
    raise Invalid("invalid_url", "Give a URL like https://host:9191, with no user name or query.")


def path_below(base: str, url: httpx2.URL) -> str | None:
    """The decoded path of `url` below a `base_url`, or None if it lies elsewhere."""
    if not str(url).startswith(f"{base}/"):
        return None
    return url.path.removeprefix(httpx2.URL(base).path.rstrip("/"))


def trust_for(url: str) -> dict[str, Any]:
    """Options for an httpx2 client that calls only this origin."""
    if url.startswith("https:"):
        return {}
    # A proxy from the environment would read what is sent in clear. A context that trusts no
    # certificate saves the 20 ms of loading them.
    return {"trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}


def _fields(given: Fields) -> dict[str, Any]:
    if isinstance(given, BaseModel):
        return given.model_dump(mode="json", by_alias=True, exclude_none=True)
    return {name: value for name, value in given.items() if value is not None}


class Wire:
    def __init__(self, url: str | None, token: str | None, timeout: float) -> None:
        self.url = base_url(url or os.environ.get("PROTEM_URL") or LOCAL_URL)
        secret = (os.environ.get("PROTEM_TOKEN", "") if token is None else token).strip()
        if not re.fullmatch(r"[!-~]+", secret):
            raise Unauthenticated(
                "unauthenticated",
                "The token is missing or malformed. Pass `token`, or set PROTEM_TOKEN.",
            )
        self.token = secret
        self.timeout = timeout
        self.caller: str | None = None

    @property
    def options(self) -> dict[str, Any]:
        """For an httpx2 client."""
        # A long wait must not keep a decision from getting a connection.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20)
        return trust_for(self.url) | {"limits": limits}

    def headers(self, others: Mapping[str, bytes]) -> httpx2.Headers:
        pairs = [(name.encode(), value) for name, value in others.items()]
        return httpx2.Headers([*pairs, (b"Authorization", f"Bearer {self.token}".encode())])

    def request(
        self,
        method: str,
        path: str,
        *,
        json: Fields | None = None,
        params: Fields | None = None,
        content: bytes | None = None,
        headers: Mapping[str, bytes] | None = None,
        timeout: float | None = None,
    ) -> httpx2.Request:
        """Built apart from any httpx2 client, so that it carries none of a client's cookies."""
        if not path.startswith("/"):
            raise Invalid("invalid_path", "A path begins with a slash, as in /v1/whoami.")
        sent = dict(headers or {})
        if json is not None:
            content = jsonlib.dumps(_fields(json)).encode()
            sent["Content-Type"] = b"application/json"
        return httpx2.Request(
            method,
            self.url + path,
            params=_fields(params or {}) or None,
            headers=self.headers(sent),
            content=content,
            extensions={"timeout": httpx2.Timeout(timeout or self.timeout).as_dict()},
        )

    def call(self, method: str, path: str, answer: type[Model], **options: Any) -> Steps[Model]:
        return answer_in((yield self.request(method, path, **options)), answer)
