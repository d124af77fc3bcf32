"""Which headers cross the proxy, in each direction."""

import re

from protem.api.authz import Headers
from protem.domain.errors import Malformed
from protem.operations.decisions import Decision
from protem.proxy.masking import Mask

_HOP_BY_HOP = frozenset(
    {
        b"connection",
        b"keep-alive",
        b"proxy-authenticate",
        b"proxy-authorization",
        b"proxy-connection",
        b"te",
        b"trailer",
        b"transfer-encoding",
        b"upgrade",
    }
)
_OURS = (b"x-palonexus-", b"x-protem-")

# Credentials, framing, and what a server takes for the word of a proxy on the caller or the URL.
_NEVER_SENT = frozenset(
    {
        b"authorization",
        b"cookie",
        b"content-length",
        b"expect",
        b"host",
        b"http2-settings",
        b"proxy",
        b"forwarded",
        b"true-client-ip",
        b"x-client-ip",
        b"x-host",
        b"x-real-ip",
        b"x-rewrite-url",
    }
)
_NEVER_SENT_PREFIXES = (*_OURS, b"x-forwarded-", b"x-original-", b"x-envoy-")
_METHOD_OVERRIDES = frozenset({b"x-http-method", b"x-http-method-override", b"x-method-override"})

# The console shares this origin, and each of these tells a browser or a cache how to treat it.
_NEVER_RETURNED = frozenset(
    {
        b"alt-svc",
        b"cache-control",
        b"clear-site-data",
        b"content-security-policy",
        b"content-security-policy-report-only",
        b"nel",
        b"refresh",
        b"report-to",
        b"reporting-endpoints",
        b"service-worker-allowed",
        b"set-cookie",
        b"set-cookie2",
        b"strict-transport-security",
        b"x-content-type-options",
        b"x-sendfile",
    }
)
_NEVER_RETURNED_PREFIXES = (*_OURS, b"access-control-", b"x-accel-")
_INERT = [
    (b"content-security-policy", b"sandbox; default-src 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]

_PUNCTUATION = re.compile(rb"[^a-z0-9]")


def as_read(name: bytes) -> bytes:
    """A header's name as the laxest server reads it: to CGI, `X_Actor` is `X-Actor`."""
    return _PUNCTUATION.sub(b"-", name.lower())


def _without(headers: Headers, names: frozenset[bytes], prefixes: tuple[bytes, ...]) -> Headers:
    named = [(as_read(name), name.lower(), value) for name, value in headers]
    listed = b",".join(value for read, _, value in named if read == b"connection").split(b",")
    dropped = names | _HOP_BY_HOP | {as_read(name.strip()) for name in listed}
    return [
        (name, value)
        for read, name, value in named
        if read not in dropped and not read.startswith(prefixes)
    ]


def for_upstream(headers: Headers) -> Headers:
    """Those of an agent's headers that go on."""
    if not _METHOD_OVERRIDES.isdisjoint(as_read(name) for name, _ in headers):
        raise method_override()
    return _without(headers, _NEVER_SENT, _NEVER_SENT_PREFIXES)


def method_override() -> Malformed:
    return Malformed(
        "method_override", "The proxy decides by the real method. Use it, with no override."
    )


def for_agent(headers: Headers, mask: Mask, *, unpacked: bool) -> Headers:
    """Those of an upstream's headers that go back, with ours that keep a browser from acting."""
    names = _NEVER_RETURNED
    if any(name.lower() == b"transfer-encoding" for name, _ in headers):
        names |= {b"content-length"}
    if unpacked:
        names |= {b"content-length", b"content-encoding", b"content-digest", b"content-md5"}
    kept = _without(headers, names, _NEVER_RETURNED_PREFIXES)
    return [pair for pair in kept if not mask.is_in(b": ".join(pair))] + _INERT


def of_decision(decision: Decision) -> dict[str, str]:
    """Where a caller can look the decision up."""
    headers = {"x-protem-audit-seq": str(decision.seq)}
    if decision.verdict.grant:
        headers["x-protem-delegation"] = decision.verdict.grant.id
    return headers
