import json
from dataclasses import replace
from pathlib import Path

import pytest

from protem.credentials.credential import mint, verify_credential, verify_offline
from protem.credentials.issuer import Issuer
from protem.credentials.status_list import LIST_VALIDITY
from tests.credentials import samples as s

SHIPPED = json.loads(Path(__file__).with_name("vectors.json").read_text())


@pytest.mark.parametrize("vector", SHIPPED["vectors"], ids=lambda vector: vector["name"])
def test_each_shipped_vector_gets_its_verdict(vector):
    arguments = vector["credential"], SHIPPED["didDocument"], vector["statusList"], vector["now"]
    if vector["refusal"]:
        assert s.refusal(verify_offline, *arguments) == vector["refusal"]
    else:
        assert verify_offline(*arguments).credential.capability.jti == s.CAPABILITY.jti


def test_minting_still_gives_the_shipped_format():
    assert mint(s.ISSUER, s.CAPABILITY) == SHIPPED["vectors"][0]["credential"]


def test_the_longest_terms_fit_and_come_back_unchanged():
    name = "🔑" * 256
    capability = replace(
        s.CAPABILITY,
        resource="s:/" + "🔥" * 2045,
        actor=name,
        subject=name,
        task=name,
        action=name,
        approvers=(name,) * 10,
        args_digest="ab" * 32,
        max_uses=3,
    )
    issuer = Issuer("https://" + ".".join(["h" * 62] * 4) + ":8443/protem", s.ISSUER.key)
    verified = verify_credential(mint(issuer, capability), s.document_of(issuer), s.NOW)
    assert verified.capability == capability


def test_only_an_agent_with_a_key_gets_a_cnf():
    assert s.payload_of(s.CREDENTIAL)["cnf"] == {"jwk": s.AGENT.public_jwk}
    unbound = s.payload_of(mint(s.ISSUER, replace(s.CAPABILITY, holder_did=None)))
    assert "cnf" not in unbound
    assert "id" not in unbound["credentialSubject"]


def test_an_oversized_credential_is_refused_unread():
    assert s.refusal(verify_credential, "x" * 65_537, s.DOCUMENT, s.NOW) == "token_too_large"


def test_tokens_read_from_files_may_end_in_a_newline():
    result = verify_offline(s.CREDENTIAL + "\n", s.DOCUMENT, s.status_list() + "\r\n", s.NOW)
    assert result.credential.capability == s.CAPABILITY


def test_offline_verification_states_its_lag_and_keeps_to_the_bound():
    arguments = s.CREDENTIAL, s.DOCUMENT, s.status_list(), s.NOW + 1_500
    assert verify_offline(*arguments, max_age=1_500).list_age == 1_500
    assert s.refusal(verify_offline, *arguments, max_age=1_499) == "stale_status_list"


def test_no_bound_outlasts_the_lists_own_end():
    ended = s.status_list(now=s.NOW - LIST_VALIDITY)
    code = s.refusal(verify_offline, s.CREDENTIAL, s.DOCUMENT, ended, s.NOW, max_age=10**9)
    assert code == "stale_status_list"
