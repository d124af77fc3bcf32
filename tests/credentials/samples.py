"""One issuer, one agent and one grant, with keys that anyone can derive and nobody should trust."""

import hashlib
import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from joserfc.jwk import OKPKey
from joserfc.util import json_b64decode, urlsafe_b64encode

from protem.credentials.credential import Capability, mint
from protem.credentials.dids import did_document
from protem.credentials.errors import CredentialError
from protem.credentials.issuer import Issuer
from protem.credentials.keys import SigningKey
from protem.credentials.nonces import mint_nonce, nonce_key
from protem.credentials.presentation import (
    BoundRequest,
    ExecutionState,
    GatedCall,
    sign_proof,
    verify_presentation,
)
from protem.credentials.status_list import LIST_SIZE, StatusBits, sign_status_list


def key_named(name):
    seed = hashlib.sha256(name.encode()).digest()
    return SigningKey(OKPKey.import_key(Ed25519PrivateKey.from_private_bytes(seed)))


def document_of(issuer):
    return did_document(issuer.did, {issuer.key.key_id: issuer.key.public_jwk})


NOW = 1_800_000_000_123
LIST, INDEX = 2, 94_567
ISSUER = Issuer("https://protem.example", key_named("issuer"))
FOREIGNER = Issuer("https://other.example", key_named("foreigner"))
DOCUMENT = document_of(ISSUER)
AGENT = key_named("agent")
CAPABILITY = Capability(
    jti="urn:uuid:0b0f4f0e-6c1d-4a5b-9a53-5d2f0c7e8a11",
    delegation_id="d-1",
    holder_did=AGENT.did,
    actor="triage-agent",
    subject="ethan.park@northstar.example",
    task="INC-123",
    action="runbook:read",
    resource="runbooks-api:/runbooks/db-failover",
    args_digest=None,
    max_uses=None,
    approvers=("maya.chen@northstar.example",),
    not_before=NOW,
    not_after=NOW + 300_000,
    status_slot=LIST * LIST_SIZE + INDEX,
)
CREDENTIAL = mint(ISSUER, CAPABILITY)
GATE_KEY = nonce_key("the gate's token")
REQUEST = BoundRequest.of("GET", "/runbooks/db-failover")
CALL = GatedCall("runbooks-api", ("runbook:read", "runbooks:read"), CAPABILITY.resource, REQUEST)
STATE = {
    "active_ticket_id": "INC-123",
    "scope_in_use": "runbook:read",
    "task": "INC-123",
    "ticketSource": "incy",
}


def status_list(*revoked, issuer=ISSUER, number=LIST, now=NOW):
    bits = StatusBits()
    for index in revoked:
        bits.set(index)
    return sign_status_list(issuer, number, bits, now)


def proof_for(credential=CREDENTIAL, *, key=AGENT, nonce=None, audience=CALL.audience, **state):
    return sign_proof(
        key,
        credential,
        nonce=nonce or mint_nonce(GATE_KEY, NOW),
        audience=audience,
        request=REQUEST,
        state=ExecutionState.from_mapping(STATE | state),
    )


def present(credential=CREDENTIAL, proof=None, call=CALL, now=NOW):
    proof = proof_for(credential) if proof is None else proof
    return verify_presentation(
        credential, proof, call, did_document=DOCUMENT, nonce_key=GATE_KEY, now=now
    )


def refusal(verify, *arguments, **options):
    """The code with which `verify` refuses."""
    with pytest.raises(CredentialError) as raised:
        verify(*arguments, **options)
    return raised.value.code


def header_of(token):
    return json_b64decode(token.split(".")[0].encode())


def payload_of(token):
    return json_b64decode(token.split(".")[1].encode())


def segment(value):
    return urlsafe_b64encode(json.dumps(value).encode()).decode()


def with_payload(token, **changes):
    """`token` with changed claims and its old signature."""
    header, _, signature = token.split(".")
    return f"{header}.{segment(payload_of(token) | changes)}.{signature}"


def with_header(token, **changes):
    return f"{segment(header_of(token) | changes)}.{token.split('.', 1)[1]}"


def unsigned(token):
    return with_header(token, alg="none").rpartition(".")[0] + "."


def resigned(token, key=ISSUER.key, **changes):
    """`token` with changed claims, its old `kid`, and a new signature by `key`."""
    header = header_of(token)
    return key.sign(payload_of(token) | changes, typ=header["typ"], kid=header["kid"])
