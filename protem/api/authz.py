"""`/authz`. It is bare ASGI, since FastAPI's router would cost two thirds of its speed."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from starlette.types import Receive, Scope, Send

from protem.api.errors import error_body, error_response
from protem.api.routing import bearer
from protem.domain import arguments, reasons
from protem.domain.access import Call
from protem.domain.errors import HeaderTooLarge, Malformed, ProtemError
from protem.domain.text import CONTROL, person_name
from protem.operations import metrics
from protem.operations.context import Context
from protem.operations.decisions import UNCONFIRMED, Decision, unauthenticated
from protem.settings import Settings

Headers = list[tuple[bytes, bytes]]

AUTHORIZATION = b"authorization"
ACTOR = b"x-palonexus-actor"
ON_BEHALF_OF = b"x-palonexus-on-behalf-of"
TASK = b"x-palonexus-task"
SERVICE = b"x-palonexus-service"
TARGET_KIND = b"x-palonexus-target-kind"
ACTION = b"x-palonexus-action"
RESOURCE = b"x-palonexus-resource"
ARGS_DIGEST = b"x-protem-args-digest"
CALL_ID = b"x-protem-call-id"

_NO_STORE = (b"cache-control", b"no-store")
_NO_BODY = {"type": "http.response.body", "body": b""}


def single_headers(pairs: Headers, wanted: Iterable[bytes]) -> dict[bytes, bytes]:
    """The headers by name. A wanted one that is repeated could be read two ways, and is refused."""
    headers = dict(pairs)
    if len(headers) < len(pairs):
        names = [name for name, _ in pairs]
        for name in wanted:
            if names.count(name) > 1:
                raise Malformed("repeated_header", f"Send the header {name.decode()} once.")
    return headers


def token_in(headers: Mapping[bytes, bytes]) -> bytes:
    secret = bearer(headers.get(AUTHORIZATION, b""))
    if not secret:
        metrics.TURNED_AWAY.labels("unauthenticated").inc()
        raise unauthenticated()
    return secret


class CallHeaders:
    """Reads the headers that describe a call, within the limits."""

    def __init__(self, settings: Settings) -> None:
        self._max_name = settings.max_name_chars
        self._max_resource = settings.max_resource_chars
        # Agents, tasks and actions recur, so each is checked once.
        self._name = lru_cache(maxsize=16_384)(self._check_name)

    def optional(self, headers: Mapping[bytes, bytes], header: bytes) -> str | None:
        """An empty one is refused: a variable that was never set must not mean the default."""
        value = headers.get(header)
        return None if value is None else self._name(header, value)

    def required(self, headers: Mapping[bytes, bytes], header: bytes) -> str:
        return self._name(header, headers.get(header, b""))

    def resource(self, header: bytes, value: bytes) -> str:
        """What is not UTF-8 comes out with a backslash, and so as `invalid_resource`."""
        return _within(header, value.decode(errors="backslashreplace"), self._max_resource)

    def _check_name(self, header: bytes, value: bytes) -> str:
        text = _within(header, value.decode(errors="surrogateescape"), self._max_name)
        if CONTROL.search(text):
            raise Malformed("invalid_header", f"{header.decode()} must be plain text in UTF-8.")
        if header == ARGS_DIGEST and not arguments.DIGEST.fullmatch(text := text.lower()):
            raise Malformed("invalid_header", f"{header.decode()} must be a SHA-256 in hex.")
        return person_name(text) if header == ON_BEHALF_OF else text


def _within(header: bytes, text: str, limit: int) -> str:
    if not text:
        raise Malformed("missing_header", f"Send a value in the header {header.decode()}.")
    if len(text) > limit:
        raise HeaderTooLarge("too_large", f"{header.decode()} may have {limit} characters at most.")
    return text


class Authz:
    _WANTED = (
        *(AUTHORIZATION, ACTOR, ON_BEHALF_OF, TASK, SERVICE, TARGET_KIND),
        *(ACTION, RESOURCE, ARGS_DIGEST, CALL_ID),
    )

    def __init__(self, ctx: Context) -> None:
        self._decide = ctx.decider.decide
        self._read = CallHeaders(ctx.settings)

    def call_in(self, scope: Scope) -> tuple[bytes, Call]:
        """The token and the call. A gateway's endpoint reads them from other headers."""
        headers, read = single_headers(scope["headers"], self._WANTED), self._read
        return token_in(headers), Call(
            "authz",
            read.required(headers, TASK),
            read.required(headers, SERVICE),
            read.required(headers, ACTION),
            read.resource(RESOURCE, headers.get(RESOURCE, b"")),
            read.optional(headers, ACTOR),
            read.optional(headers, ON_BEHALF_OF),
            read.optional(headers, TARGET_KIND),
            read.optional(headers, ARGS_DIGEST),
            read.optional(headers, CALL_ID),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            decision = await self._decide(*self.call_in(scope))
        except ProtemError as error:
            response = error_response(error, {"X-Palonexus-Deny-Reason": error.code})
            await response(scope, receive, send)
            return
        status, headers, body = answer(decision)
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body} if body else _NO_BODY)


def answer(decision: Decision) -> tuple[int, Headers, bytes]:
    """The status, headers and body that say a decision."""
    verdict, seen = decision.verdict, decision.seen
    seq = (b"x-protem-audit-seq", b"%d" % decision.seq)
    if not verdict.allow:
        status, fixed, body = _denial(verdict.reason or "", verdict.needs_approval)
        return 503 if verdict is UNCONFIRMED else status, [*fixed, seq], body
    subject = (seen.subject or "").encode()
    headers = [(b"x-palonexus-subject", subject), (ACTOR, seen.actor.encode()), seq, _NO_STORE]
    if verdict.grant:
        headers.append((b"x-protem-delegation", verdict.grant.id.encode()))
    return 200, headers, b""


@lru_cache(maxsize=256)
def _denial(reason: str, needs_approval: bool) -> tuple[int, Headers, bytes]:
    headers = [
        (b"content-type", b"application/json"),
        (b"x-palonexus-deny-reason", reason.encode()),
        _NO_STORE,
    ]
    if needs_approval:
        # Some gateways relay only this header of a denial.
        challenge = f'Bearer realm="protem", error="needs_approval", error_description="{reason}"'
        headers += [
            (b"x-palonexus-needs-approval", b"true"),
            (b"www-authenticate", challenge.encode()),
        ]
    return 401 if needs_approval else 403, headers, error_body(reason, reasons.explain(reason))
