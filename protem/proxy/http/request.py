"""Reading what an agent asks the proxy for, so that it is understood as its upstream will."""

import hashlib
import re
import string
from dataclasses import dataclass
from urllib.parse import quote, unquote, unquote_plus

from starlette.types import Receive, Scope

from protem.api import authz
from protem.api.authz import CallHeaders, Headers
from protem.domain import arguments
from protem.domain.access import Call
from protem.domain.errors import Malformed
from protem.domain.http_arguments import digest_as_read, is_encoded
from protem.domain.organisation import Service
from protem.proxy.http import headers
from protem.proxy.http.connection import Connection

_REASON = b"x-protem-reason"
_TYPE = b"content-type"
_ONCE = (
    *(authz.AUTHORIZATION, authz.ACTOR, authz.ON_BEHALF_OF, authz.TASK, authz.TARGET_KIND),
    *(authz.CALL_ID, _REASON, _TYPE, b"transfer-encoding"),
)

_JSON = "application/json"
# What a client sends when its user named no type, as curl does.
_UNLABELLED = ("", "application/x-www-form-urlencoded")


@dataclass(slots=True)
class Request:
    token: bytes
    call: Call
    reason: str | None
    method: str
    query: str
    headers: Headers
    """Those that go upstream."""
    connection: Connection

    def drop_replaced_headers(self, service: Service) -> None:
        """With a secret, the proxy also asks for an answer in which it could find that secret."""
        if service.upstream and service.upstream.secret:
            names = (headers.as_read(service.upstream.secret.header.encode()), b"accept-encoding")
            self.headers = [pair for pair in self.headers if headers.as_read(pair[0]) not in names]

    def _values(self, name: bytes) -> str:
        values = (value for given, value in self.headers if headers.as_read(given) == name)
        return b",".join(values).decode("latin-1").lower()

    @property
    def _is_unlabelled(self) -> bool:
        return self._values(_TYPE).partition(";")[0].strip() in _UNLABELLED

    @property
    def is_encoded(self) -> bool:
        """Whether the upstream would turn the body into something else before it read it."""
        has_body = bool(self.connection.buffered) or not self.connection.is_whole
        return has_body and is_encoded(self._values(_TYPE), self._values(b"content-encoding"))

    def args_digest(self, limit: int) -> str | None:
        """What a grant may be bound to. None if the upstream could read other arguments."""
        body = self.connection.buffered
        if not self.connection.is_whole or len(body) > limit or self.is_encoded:
            return None
        # If this digest lets the call through, `label_json` makes that label true.
        label = _JSON if self._is_unlabelled else self._values(_TYPE)
        return digest_as_read(self.query, body, label, "")

    def label_json(self) -> None:
        """Arguments that were approved as JSON must not be read as a form, or passed over."""
        body = self.connection.buffered
        if not (body and self._is_unlabelled):
            return
        if arguments.of_request("", body).keys().isdisjoint(("$body", "$bodyBase64")):
            others = [pair for pair in self.headers if headers.as_read(pair[0]) != _TYPE]
            self.headers = [*others, (_TYPE, _JSON.encode())]

    def bytes_digest(self) -> str:
        """Stands for a held request that has no `args_digest`."""
        body = hashlib.sha256(self.connection.buffered).hexdigest()
        return arguments.digest({"$query": self.query, "$bodySha256": body})


def read(scope: Scope, receive: Receive, names: CallHeaders) -> Request:
    """The request's head. None of its body is read."""
    given = authz.single_headers(scope["headers"], _ONCE)
    token = authz.token_in(given)
    service, slash, path = scope["raw_path"][1:].partition(b"/")[2].partition(b"/")
    if not service or not slash:
        raise Malformed("invalid_path", "Call /proxy/<service>/<path>.")
    call = Call(
        "proxy",
        names.required(given, authz.TASK),
        names.required({b"<service>": unquote(service).encode()}, b"<service>"),
        actor=names.optional(given, authz.ACTOR),
        subject=names.optional(given, authz.ON_BEHALF_OF),
        target_kind=names.optional(given, authz.TARGET_KIND),
        call_id=names.optional(given, authz.CALL_ID),
        route=(scope["method"], names.resource(b"<path>", slash + path)),
    )
    query = quote(scope["query_string"], safe=string.punctuation)
    if any(_names_a_method(pair) for pair in re.split("[&;]", query)):
        raise headers.method_override()
    return Request(
        token,
        call,
        given.get(_REASON, b"").decode(errors="backslashreplace") or None,
        scope["method"],
        query,
        headers.for_upstream(scope["headers"]),
        Connection(receive, _length(given)),
    )


def _names_a_method(pair: str) -> bool:
    return headers.as_read(unquote_plus(pair.partition("=")[0]).strip().encode()) == b"-method"


def _length(given: dict[bytes, bytes]) -> int | None:
    coding = given.get(b"transfer-encoding")
    if coding is None:
        return int(given.get(b"content-length", 0))
    if coding.lower() != b"chunked":
        raise Malformed("invalid_header", "The only Transfer-Encoding that is taken is chunked.")
    return None
