"""The holder's proof: an agent's answer to a gate's challenge, good for one request."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import msgspec

from protem.credentials import envelope
from protem.credentials.credential import Capability, VerifiedCredential, in_time, verify_genuine
from protem.credentials.dids import did_key_url, public_jwk_of
from protem.credentials.errors import CredentialError
from protem.credentials.keys import SigningKey
from protem.credentials.nonces import verify_nonce
from protem.domain import resources
from protem.domain.errors import Forbidden
from protem.domain.text import CONTROL

PROOF_TYP = "protem-proof+jwt"


class ExecutionState(msgspec.Struct, frozen=True, rename={"ticket_source": "ticketSource"}):
    """What the agent says that it is working on."""

    active_ticket_id: str
    scope_in_use: str
    task: str
    ticket_source: Annotated[str, msgspec.Meta(max_length=256)]

    def __post_init__(self) -> None:
        # The other three must equal the credential's terms. This one is the agent's free text.
        if CONTROL.search(self.ticket_source):
            raise ValueError("ticketSource may not hold a control character")

    @classmethod
    def from_mapping(cls, exec_state: Mapping[str, str]) -> Self:
        """From the keys `active_ticket_id`, `scope_in_use`, `task` and `ticketSource`."""
        return envelope.read_as(
            cls, exec_state, code="malformed_exec_state", what="execution state"
        )


class BoundRequest(msgspec.Struct, frozen=True):
    """One HTTP request, as the agent sends it and as the gate sees it."""

    method: str
    path: str
    digest: str

    @classmethod
    def of(cls, method: str, path: str, query: bytes = b"", body: bytes = b"") -> Self:
        """`path` is percent-decoded; `query` (without its `?`) and `body` are the bytes sent."""
        # Hashed apart, so that no byte can move from one to the other.
        parts = hashlib.sha256(query).digest() + hashlib.sha256(body).digest()
        return cls(method.upper(), path, hashlib.sha256(parts).hexdigest())


@dataclass(frozen=True, slots=True)
class GatedCall:
    """What the gate really saw. Nothing here comes from the agent's labels."""

    audience: str
    """The service's name."""
    action_names: tuple[str, ...]
    """The action's name and its aliases."""
    resource: str
    """`<service>:/<path>`, still percent-encoded: it is decoded once, when it is compared."""
    request: BoundRequest
    args_digest: str | None = None
    ticket_source: str | None = None
    """The only ticket system that the gate accepts, if it has one."""


@dataclass(frozen=True, slots=True)
class VerifiedPresentation:
    """The holder made this call within its terms. The nonce and a use are still to be spent."""

    credential: VerifiedCredential
    state: ExecutionState
    nonce: str
    nonce_expires_at: int

    @property
    def delegation_id(self) -> str:
        return self.credential.capability.delegation_id


class PresentationError(CredentialError):
    """A genuine credential was presented, and refused. `state` is set if its holder signed."""

    def __init__(
        self, code: str, message: str, capability: Capability, state: ExecutionState | None
    ) -> None:
        super().__init__(code, message)
        self.capability = capability
        self.state = state


class _Proof(msgspec.Struct, rename="camel"):
    version: Literal[1]
    aud: str
    nonce: str
    request: BoundRequest
    credential_hash: str
    exec_state: ExecutionState


def sign_proof(
    key: SigningKey,
    credential: str,
    *,
    nonce: str,
    audience: str,
    request: BoundRequest,
    state: ExecutionState,
) -> str:
    """The agent's answer to the challenge `nonce`."""
    proof = _Proof(1, audience, nonce, request, _hash(credential), state)
    return key.sign(msgspec.to_builtins(proof), typ=PROOF_TYP, kid=did_key_url(key.did))


def verify_presentation(
    credential: str,
    proof: str,
    call: GatedCall,
    *,
    did_document: Mapping[str, Any],
    nonce_key: bytes,
    now: int,
) -> VerifiedPresentation:
    """Verify an answer. The caller must still refuse a spent nonce and a grant that has ended.

    1. The credential passes `verify_genuine`.
    2. The key that it is bound to signed the proof.
    3. The credential is within its time.
    4. The proof is for this credential, this service and this request.
    5. The proof's nonce is this gate's, and live.
    6. The execution state is the approved task and this action.
    7. The credential covers the action, the resource and the arguments.
    """
    # (1)
    genuine = verify_genuine(credential, did_document)
    capability = genuine.capability

    answer = None
    try:
        # (2)
        answer = _verify_holder(proof, capability)

        # (3)
        verified = in_time(genuine, now)

        # (4)
        if answer.credential_hash != _hash(credential):
            raise _signed_for_another("credential")
        if answer.aud != call.audience:
            raise _signed_for_another("audience")
        if answer.request != call.request:
            raise _signed_for_another("request")

        # (5)
        nonce_expires_at = verify_nonce(answer.nonce, nonce_key, now)

        # (6)
        _check_state(answer.exec_state, capability, call)

        # (7)
        _check_terms(capability, call)
    except CredentialError as error:
        state = answer.exec_state if answer else None
        raise PresentationError(error.code, error.message, capability, state) from None

    return VerifiedPresentation(verified, answer.exec_state, answer.nonce, nonce_expires_at)


def _verify_holder(proof: str, capability: Capability) -> _Proof:
    if capability.holder_did is None:
        raise CredentialError(
            "unbound_credential",
            "The credential is bound to no key, so it cannot be presented. "
            "Enrol the agent with a key, then ask for a new delegation.",
        )
    unverified = envelope.unseal(proof, PROOF_TYP, envelope.MAX_PRESENTED_LENGTH)
    if unverified.unverified_kid != did_key_url(capability.holder_did):
        raise CredentialError(
            "wrong_holder", "The credential is bound to another key. Ask for your own delegation."
        )
    payload = unverified.verify(
        public_jwk_of(capability.holder_did), otherwise="bad_proof_signature"
    )
    return envelope.read_as(_Proof, payload, code="malformed_proof", what="proof")


def _check_state(state: ExecutionState, capability: Capability, call: GatedCall) -> None:
    if state.active_ticket_id != capability.task:
        raise _not_approved("wrong_ticket", "active ticket")
    if state.task != capability.task:
        raise _not_approved("wrong_task", "task")
    if state.scope_in_use not in call.action_names:
        raise CredentialError(
            "wrong_scope", "scope_in_use is not this route's action. Set it to the action's name."
        )
    if call.ticket_source not in (None, state.ticket_source):
        raise CredentialError(
            "wrong_ticket_source",
            f"This service takes tickets from {call.ticket_source} only. Work on one of those.",
        )


def _check_terms(capability: Capability, call: GatedCall) -> None:
    if capability.action not in call.action_names:
        raise _not_approved("wrong_action", "action")
    try:
        resource = resources.normalise(call.resource, call.audience)
    except Forbidden as error:
        raise CredentialError(error.code, error.message) from None
    if not resources.covers(capability.resource, resource):
        raise _not_approved("wrong_resource", "resource")
    if capability.args_digest not in (None, call.args_digest):
        raise _not_approved("arguments_differ", "set of arguments")


def _hash(credential: str) -> str:
    return hashlib.sha256(credential.strip().encode()).hexdigest()


def _signed_for_another(thing: str) -> CredentialError:
    return CredentialError(
        f"wrong_{thing}", f"The proof was signed for another {thing}. Sign a new one for this call."
    )


def _not_approved(code: str, thing: str) -> CredentialError:
    return CredentialError(
        code, f"This {thing} is not the one that was approved. Ask for a delegation that covers it."
    )
