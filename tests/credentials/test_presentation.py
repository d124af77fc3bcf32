from dataclasses import replace

import pytest

from protem.credentials.credential import mint
from protem.credentials.nonces import NONCE_LIFETIME, mint_nonce, nonce_key
from protem.credentials.presentation import BoundRequest, ExecutionState
from tests.credentials import samples as s

THIEF = s.key_named("thief")
PROOF = s.proof_for()
PATH = s.REQUEST.path


def granted(**terms):
    return mint(s.ISSUER, replace(s.CAPABILITY, **terms))


def seen(**facts):
    return replace(s.CALL, **facts)


def test_the_holders_answer_gives_what_the_server_must_spend():
    nonce = mint_nonce(s.GATE_KEY, s.NOW)
    result = s.present(proof=s.proof_for(nonce=nonce))
    assert (result.nonce, result.nonce_expires_at) == (nonce, s.NOW + NONCE_LIFETIME)
    assert result.delegation_id == "d-1"
    assert result.state.ticket_source == "incy"


ACCEPTED = {
    "an alias as the scope": {"proof": s.proof_for(scope_in_use="runbooks:read")},
    "a runbook under a glob": {"credential": granted(resource="runbooks-api:/runbooks/*")},
    "an encoded resource": {"call": seen(resource="runbooks-api:/runbooks/db%2Dfailover")},
    "the gate's ticket source": {"call": seen(ticket_source="incy")},
    "any arguments, where none are bound": {"call": seen(args_digest="aa")},
    "the bound arguments": {
        "credential": granted(args_digest="aa"),
        "call": seen(args_digest="aa"),
    },
}


@pytest.mark.parametrize("case", ACCEPTED)
def test_a_call_within_the_terms_passes(case):
    assert s.present(**ACCEPTED[case]).delegation_id == "d-1"


REFUSED = [
    ("wrong_holder", {"proof": s.proof_for(key=THIEF)}),
    ("bad_proof_signature", {"proof": s.resigned(PROOF, THIEF)}),
    ("bad_proof_signature", {"proof": s.with_payload(PROOF, aud="logs-api")}),
    ("bad_signature", {"credential": s.with_payload(s.CREDENTIAL, cnf={"jwk": THIEF.public_jwk})}),
    ("unbound_credential", {"credential": granted(holder_did=None)}),
    ("foreign_issuer", {"credential": mint(s.FOREIGNER, s.CAPABILITY)}),
    ("unsupported_algorithm", {"credential": s.unsigned(s.CREDENTIAL)}),
    ("unsupported_algorithm", {"proof": s.unsigned(PROOF)}),
    ("expired", {"now": s.CAPABILITY.not_after}),
    ("wrong_type", {"proof": s.CREDENTIAL}),
    ("malformed_proof", {"proof": s.resigned(PROOF, s.AGENT, version=2)}),
    (
        "malformed_proof",
        {"proof": s.resigned(PROOF, s.AGENT, execState=s.STATE | {"ticketSource": "a\x00"})},
    ),
    ("wrong_credential", {"proof": s.proof_for(granted(jti="another"))}),
    ("wrong_audience", {"proof": s.proof_for(audience="logs-api")}),
    ("wrong_request", {"call": seen(request=BoundRequest.of("DELETE", PATH))}),
    ("wrong_request", {"call": seen(request=BoundRequest.of("GET", "/runbooks/keys"))}),
    ("wrong_request", {"call": seen(request=BoundRequest.of("GET", PATH, query=b"all=1"))}),
    ("wrong_request", {"call": seen(request=BoundRequest.of("GET", PATH, body=b"{}"))}),
    ("invalid_nonce", {"proof": s.proof_for(nonce=mint_nonce(nonce_key("agent's token"), s.NOW))}),
    ("nonce_expired", {"now": s.NOW + NONCE_LIFETIME}),
    ("wrong_ticket", {"proof": s.proof_for(active_ticket_id="INC-999")}),
    ("wrong_task", {"proof": s.proof_for(task="INC-999")}),
    ("wrong_scope", {"proof": s.proof_for(scope_in_use="logs:read")}),
    ("wrong_ticket_source", {"call": seen(ticket_source="pager")}),
    ("wrong_action", {"credential": granted(action="runbook:write")}),
    ("wrong_resource", {"call": seen(resource="runbooks-api:/runbooks/keys")}),
    ("wrong_resource", {"credential": granted(resource="runbooks-api:/runbooks/db/*")}),
    ("wrong_resource", {"credential": granted(resource="logs-api:/runbooks/db-failover")}),
    (
        "invalid_resource",
        {
            "credential": granted(resource="runbooks-api:/runbooks/*"),
            "call": seen(resource="runbooks-api:/runbooks/%2e%2e/keys"),
        },
    ),
    ("arguments_differ", {"credential": granted(args_digest="aa")}),
    ("arguments_differ", {"credential": granted(args_digest="aa"), "call": seen(args_digest="bb")}),
]


@pytest.mark.parametrize(("code", "case"), REFUSED, ids=[code for code, _ in REFUSED])
def test_each_fault_is_refused_with_its_own_reason(code, case):
    assert s.refusal(s.present, **case) == code


def test_bytes_cannot_move_between_query_and_body():
    assert BoundRequest.of("POST", "/", b"ab", b"c") != BoundRequest.of("POST", "/", b"a", b"bc")


def test_an_incomplete_execution_state_names_what_is_missing():
    with pytest.raises(s.CredentialError, match="active_ticket_id") as raised:
        ExecutionState.from_mapping({"task": "INC-123"})
    assert raised.value.code == "malformed_exec_state"
