"""The resource gate, for any framework: challenge the agent, then have Protem decide."""

import logging
import string
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

import httpx2

from protem.credentials.challenge import CREDENTIAL_HEADER, PROOF_HEADER, SCHEME, challenge
from protem.credentials.nonces import mint_nonce, nonce_key
from protem.credentials.presentation import BoundRequest
from protem.domain.errors import Invalid, ProtemError, TooLarge, TooMany
from protem.domain.http_arguments import digest_as_read
from protem.domain.messages.presentations import Admission, Presentation
from protem.sdk._steps import Awaiting, Blocking, Steps, operation
from protem.sdk._wire import Wire, answer_in, checked
from protem.sdk.client import AsyncClient, Client
from protem.sdk.errors import NoGrant, audit_seq_in, error_in

__all__ = ["Admission", "AsyncGate", "Gate", "GateRefusal", "GateRequest"]

log = logging.getLogger("protem.gate")

# Nothing was spent, and a new challenge may well pass.
_STALE_NONCE = ("invalid_nonce", "nonce_expired")


@dataclass(frozen=True, slots=True)
class GateRequest:
    """A request as the service received it."""

    method: str
    path: str
    """Still percent-encoded, below the service's mount, without the query."""
    headers: Mapping[str, str] = field(repr=False)
    query: bytes = b""
    body: bytes = field(default=b"", repr=False)


class GateRefusal(ProtemError):
    """Do not serve the request. Answer with `status_code`, `headers`, and `body` as JSON."""

    def __init__(
        self, code: str, message: str, status_code: int, headers: dict[str, str] | None = None
    ) -> None:
        super().__init__(code, message)
        self.status_code = status_code
        self.headers = {"Cache-Control": "no-store", **(headers or {})}
        self.body = {"error": {"code": code, "message": message}}


def as_on_the_wire(target: str | bytes) -> str:
    """Part of a URL in printable ASCII. What is already percent-encoded stays as it is."""
    return quote(target, safe=string.punctuation)


def _header(headers: Mapping[str, str], name: str) -> str:
    """A repeated header is joined, so that no one of its values passes for the whole."""
    return ",".join(value for given, value in headers.items() if given.lower() == name.lower())


class _GateOperations:
    def __init__(self, service: str, wire: Wire, ticket_source: str | None) -> None:
        self.service = service
        self._wire = wire
        self._ticket_source = ticket_source

    def presented(self, headers: Mapping[str, str]) -> tuple[str, str]:
        """The credential and the proof. Raises the challenge where either is missing."""
        vc, proof = _header(headers, CREDENTIAL_HEADER), _header(headers, PROOF_HEADER)
        if not (vc and proof):
            raise self._challenge(
                "proof_required",
                f"Send the request again with {CREDENTIAL_HEADER}, and with {PROOF_HEADER} "
                "signed for the nonce in WWW-Authenticate.",
            )
        return vc, proof

    @operation
    def admit(
        self, request: GateRequest, *, action: str | None = None, resource: str | None = None
    ) -> Steps[Admission]:
        """The admission, with a use spent, or `GateRefusal`.

        The service's routes give the action and the resource, unless both are named here.
        """
        vc, proof = self.presented(request.headers)
        seen = {
            "method": request.method.upper(),
            "path": as_on_the_wire(request.path) or "/",
            "digest": BoundRequest.of(request.method, "", request.query, request.body).digest,
        }
        args_digest = digest_as_read(
            as_on_the_wire(request.query),
            request.body,
            _header(request.headers, "Content-Type"),
            _header(request.headers, "Content-Encoding"),
        )
        try:
            shown = checked(
                Presentation,
                vc=vc,
                proof=proof,
                request=seen,
                service=self.service,
                action=action,
                resource=resource,
                args_digest=args_digest,
                ticket_source=self._ticket_source,
            )
            response = yield self._wire.request("POST", "/v1/presentations/verify", json=shown)
            if audit_seq_in(response) is None:
                raise error_in(response)
            if response.is_success:
                return answer_in(response, Admission)
        except ProtemError as error:
            raise self._undecided(error) from error
        raise self._refusal(error_in(response))

    def _challenge(self, code: str, message: str) -> GateRefusal:
        nonce = mint_nonce(nonce_key(self._wire.token), time.time_ns() // 1_000_000)
        return GateRefusal(code, message, 401, {"WWW-Authenticate": challenge(nonce)})

    def _refusal(self, error: ProtemError) -> GateRefusal:
        if error.code in _STALE_NONCE:
            return self._challenge(error.code, error.message)
        if isinstance(error, NoGrant):
            asking = f'{SCHEME} error="needs_approval", error_description="{error.code}"'
            headers = {"WWW-Authenticate": asking, "X-Palonexus-Needs-Approval": "true"}
            return GateRefusal(error.code, error.message, 401, headers)
        return GateRefusal(error.code, error.message, 403)

    def _undecided(self, error: ProtemError) -> GateRefusal:
        if isinstance(error, Invalid | TooLarge):
            return GateRefusal(error.code, error.message, error.status)
        if isinstance(error, TooMany):
            retry = {"Retry-After": str(error.retry_after)}
            return GateRefusal(error.code, "The gate is over its rate. Slow down.", 429, retry)
        # The cause is for the service's operator: it names their token or Protem's address.
        log.error("The gate of %s is refusing calls (%s). %s", self.service, error.code, error)
        message = "The gate could not get a decision from Protem. The service's log has the cause."
        return GateRefusal("gate_unavailable", message, 503)


class Gate(_GateOperations, Blocking):
    """`client` has the token of `service:<service>`. By default it is `Client()`."""

    def __init__(
        self, service: str, client: Client | None = None, *, ticket_source: str | None = None
    ) -> None:
        self._client = client or Client()
        super().__init__(service, self._client._wire, ticket_source)

    def _http(self) -> httpx2.Client:
        return self._client._http()


class AsyncGate(_GateOperations, Awaiting):
    """As `Gate`, for asyncio."""

    def __init__(
        self, service: str, client: AsyncClient | None = None, *, ticket_source: str | None = None
    ) -> None:
        self._client = client or AsyncClient()
        super().__init__(service, self._client._wire, ticket_source)

    def _http(self) -> httpx2.AsyncClient:
        return self._client._http()
