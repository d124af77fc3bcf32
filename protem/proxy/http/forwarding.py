"""Sending an allowed call to its upstream, once, and relaying the answer."""

import asyncio
import logging
from contextlib import aclosing

import httpx2
from starlette.types import Send

from protem.domain import resources
from protem.domain.errors import ProtemError
from protem.domain.organisation import Service
from protem.operations.context import Context
from protem.operations.decisions import Decision
from protem.operations.racing import first_of
from protem.proxy import upstream
from protem.proxy.http import headers
from protem.proxy.http.connection import HungUp
from protem.proxy.http.request import Request
from protem.proxy.masking import Mask
from protem.proxy.upstream import UpstreamFailed, UpstreamTimedOut

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 10


def new_transport() -> httpx2.AsyncHTTPTransport:
    """A bare transport has no cookies, redirects, retries, decoding or proxy variables."""
    # Nothing is sent twice, so a connection is dropped before its server is likely to drop it.
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=1.5)
    return httpx2.AsyncHTTPTransport(limits=limits)


class Forwarding:
    def __init__(
        self,
        ctx: Context,
        transport: httpx2.AsyncHTTPTransport,
        request: Request,
        decision: Decision,
    ) -> None:
        self._ctx = ctx
        self._transport = transport
        self._request = request
        self._decision = decision
        self._patience = ctx.settings.upstream_timeout_seconds
        self._status: int | None = None
        self._is_answering = False
        self._is_relayed = False

    async def run(self, send: Send) -> None:
        """Raises what went wrong, unless the answer has begun. Then it is left unfinished."""
        connection = self._request.connection
        try:
            connection.refuse_if_gone()
            cut = upstream.cut(self._ctx, self._decision)
            await first_of(self._exchange(send), cut, connection.hang_up())
        except ProtemError as error:
            if not self._is_relayed:
                status = {} if self._status is None else {"status": self._status, "cut": True}
                await upstream.record_answer(self._ctx, self._decision, error.code, **status)
            # The server closes a connection whose answer has no end, so the client sees a failure.
            if not self._is_answering:
                raise

    async def _exchange(self, send: Send) -> None:
        name = self._decision.seen.call.service
        service = (await self._ctx.view()).org.services.get(name)
        if service is None or service.upstream is None or service.upstream.url is None:
            raise UpstreamFailed("no_upstream", f"{name} no longer has an upstream.")
        secret = upstream.read_secret(self._ctx.settings, service)
        outgoing = self._outgoing(service, httpx2.URL(service.upstream.url), secret)
        try:
            async with aclosing(await self._transport.handle_async_request(outgoing)) as response:
                await self._relay(response, secret, send)
        except httpx2.RequestError as error:
            raise _failure(name, error) from None

    def _outgoing(self, service: Service, url: httpx2.URL, secret: str | None) -> httpx2.Request:
        request, connection = self._request, self._request.connection
        request.drop_replaced_headers(service)
        ours = {b"host": url.netloc, **upstream.identity_headers(self._decision)}
        length = len(connection.buffered) if connection.is_whole else connection.length
        if length is None:
            ours[b"transfer-encoding"] = b"chunked"
        elif length or request.method in ("POST", "PUT", "PATCH"):
            ours[b"content-length"] = b"%d" % length
        if secret:
            ours |= {b"accept-encoding": b"identity"} | upstream.secret_headers(service, secret)

        path = resources.encode_path(self._decision.seen.path or "")
        target = f"{path}?{request.query}" if request.query else path
        timeout = httpx2.Timeout(self._patience, connect=min(self._patience, _CONNECT_SECONDS))
        outgoing = httpx2.Request(
            request.method,
            url,
            content=connection.body(self._patience),
            # Given as `target`, the path that was checked is not parsed or tidied again.
            extensions={
                "target": url.raw_path.rstrip(b"/") + target.encode(),
                "timeout": timeout.as_dict(),
            },
        )
        outgoing.headers = httpx2.Headers([*ours.items(), *request.headers])
        return outgoing

    async def _relay(self, response: httpx2.Response, secret: str | None, send: Send) -> None:
        decision, status = self._decision, response.status_code
        if not 200 <= status <= 599:
            raise httpx2.RemoteProtocolError("not a final status")
        self._request.connection.discard_rest()
        self._status = status
        # Shielded, so that a caller who leaves now does not keep the status off the ledger.
        await asyncio.shield(upstream.record_answer(self._ctx, decision, status=status))

        ours = headers.of_decision(decision) | {"x-protem-upstream": decision.seen.call.service}
        mask, unpacks = Mask(secret), secret is not None and _is_compressed(response)
        head = headers.for_agent(response.headers.raw, mask, unpacked=unpacks)
        head += [(name.encode(), value.encode()) for name, value in ours.items()]
        promised = int(dict(head).get(b"content-length", -1))
        self._is_answering = True
        await send({"type": "http.response.start", "status": status, "headers": head})
        if promised and self._request.method != "HEAD" and status not in (204, 304):
            # The head leaves with the first piece of the body, which may be long in coming.
            await self._send(send, b"", more=True)
        last, size = b"", 0
        async for chunk in mask.stream(response.aiter_bytes() if unpacks else response.aiter_raw()):
            size += len(chunk)
            # A client may leave once it has the last byte, so that waits for the upstream's end.
            if size == promised:
                last = chunk
            else:
                await self._send(send, chunk, more=True)
        self._is_relayed = True
        await self._send(send, last, more=False)

    async def _send(self, send: Send, chunk: bytes, *, more: bool) -> None:
        try:
            async with asyncio.timeout(self._patience):
                await send({"type": "http.response.body", "body": chunk, "more_body": more})
        except TimeoutError:
            raise HungUp from None


def _is_compressed(response: httpx2.Response) -> bool:
    """Refuses a coding that cannot be undone here, since the secret could pass in it unseen."""
    named = response.headers.get_list("content-encoding", split_commas=True)
    codings = {coding.strip().lower() for coding in named} - {"identity"}
    if not codings <= {"gzip", "deflate"}:
        raise UpstreamFailed(
            "upstream_failed",
            "The upstream acted, and answered in a Content-Encoding that Protem cannot read. "
            "Have it heed `Accept-Encoding: identity`, or use gzip.",
        )
    return bool(codings)


def _failure(service: str, error: httpx2.RequestError) -> ProtemError:
    unsent = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
    # Any other error may quote what was sent or received, and the secret with it.
    log.warning("%s failed: %s", service, repr(error) if unsent else type(error).__name__)
    advice = "Nothing was sent." if unsent else "It may have acted, so check before you repeat."
    if isinstance(error, httpx2.TimeoutException):
        return UpstreamTimedOut("upstream_timeout", f"{service} did not answer in time. {advice}")
    if unsent:
        return UpstreamFailed("upstream_unreachable", f"{service} cannot be reached. {advice}")
    return UpstreamFailed("upstream_failed", f"{service} gave no valid answer. {advice}")
