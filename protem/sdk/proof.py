"""The agent's side of a resource gate."""

from collections.abc import Generator, Mapping

import httpx2

from protem.credentials.challenge import CREDENTIAL_HEADER, PROOF_HEADER, nonce_in
from protem.credentials.keys import SigningKey
from protem.credentials.presentation import BoundRequest, ExecutionState, sign_proof
from protem.sdk import _wire

# A second challenge follows an answer that came late, or to a replica with another token.
_MOST_ANSWERS = 2


class ProofAuth(httpx2.Auth):
    """Answers the challenges of one gated service, for `auth=` in httpx2, sync or async.

    `base_url` is where the service is mounted, directly or behind the proxy. Nothing is signed
    for any other address, and nothing that is signed is taken from the challenge but its nonce.
    """

    requires_request_body = True

    def __init__(
        self,
        service: str,
        base_url: str | httpx2.URL,
        *,
        identity: SigningKey,
        credential: str,
        exec_state: Mapping[str, str],
    ) -> None:
        self._service = service
        self._base_url = _wire.base_url(str(base_url))
        self._identity = identity
        self._credential = credential.strip()
        self._state = ExecutionState.from_mapping(exec_state)

    def auth_flow(
        self, request: httpx2.Request
    ) -> Generator[httpx2.Request, httpx2.Response, None]:
        path = _wire.path_below(self._base_url, request.url)
        response = yield request
        for _ in range(_MOST_ANSWERS):
            nonce = nonce_in(response.headers.get("www-authenticate", ""))
            redirected = response.request.url != request.url
            if response.status_code != 401 or nonce is None or path is None or redirected:
                return
            request.headers[CREDENTIAL_HEADER] = self._credential
            request.headers[PROOF_HEADER] = sign_proof(
                self._identity,
                self._credential,
                nonce=nonce,
                audience=self._service,
                request=BoundRequest.of(request.method, path, request.url.query, request.content),
                state=self._state,
            )
            response = yield request
