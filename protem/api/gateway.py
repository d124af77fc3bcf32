"""`/authz/forward/{service}`: the decision for a gateway, from the request's method and URI.

A gateway passes on the agent's own headers, so none that labels the call is read here.
"""

import re

from starlette.types import Scope

from protem.api.authz import (
    AUTHORIZATION,
    ON_BEHALF_OF,
    SERVICE,
    TASK,
    Authz,
    single_headers,
    token_in,
)
from protem.domain.access import Call

PREFIX = "/authz/forward/"

_METHOD = b"x-forwarded-method"
_URI = b"x-forwarded-uri"

# The gateway forwards the path as it is. Some servers end it at a `#` or a space, and they
# disagree on what bytes outside ASCII mean.
_AMBIGUOUS = re.compile(rb"[^!-~]|#")


class Gateway(Authz):
    def call_in(self, scope: Scope) -> tuple[bytes, Call]:
        wanted = (AUTHORIZATION, TASK, ON_BEHALF_OF, _METHOD, _URI)
        headers, read = single_headers(scope["headers"], wanted), self._read
        service = scope["path"].removeprefix(PREFIX).encode()
        path = headers.get(_URI, b"").partition(b"?")[0]
        return token_in(headers), Call(
            "gateway",
            read.required(headers, TASK),
            read.required({SERVICE: service or b"/"}, SERVICE),
            subject=read.optional(headers, ON_BEHALF_OF),
            route=(read.required(headers, _METHOD), read.resource(_URI, path)),
            refusal="invalid_resource" if _AMBIGUOUS.search(path) else None,
        )
