"""npm's `jose` and `@digitalbazaar/vc-bitstring-status-list` read what Protem signs."""

import json
import time
from dataclasses import replace

import pytest

from protem.credentials.credential import mint
from protem.credentials.dids import did_document
from protem.credentials.issuer import Issuer
from tests.credentials import samples as s
from tests.support.node import ProgramFailed, run_node

RESOURCE = "runbooks-api:/runbooks/basculé-🔥"


@pytest.fixture
def now():
    return time.time_ns() // 10**6


@pytest.fixture
def credential(now):
    terms = replace(s.CAPABILITY, resource=RESOURCE, not_before=now, not_after=now + 300_000)
    return mint(s.ISSUER, terms)


def verify(credential, status_list, document=s.DOCUMENT):
    given = {"credential": credential, "didDocument": document, "statusList": status_list}
    return json.loads(run_node("verify-credential.js", stdin=json.dumps(given)))


def test_they_read_the_bit_before_and_after_it_is_set(credential, now):
    before = verify(credential, s.status_list(s.INDEX - 1, s.INDEX + 1, now=now))
    assert before["revoked"] is False
    assert before["credential"]["credentialSubject"]["resource"] == RESOURCE
    assert verify(credential, s.status_list(s.INDEX, now=now))["revoked"] is True


def test_jose_finds_an_earlier_did_and_key_in_todays_document(credential, now):
    today = Issuer("https://moved.example", s.key_named("rotated"))
    jwks = {key.key_id: key.public_jwk for key in (today.key, s.ISSUER.key)}
    document = did_document(today.did, jwks, [s.ISSUER.did])
    result = verify(credential, s.status_list(now=now), document)
    assert result["credential"]["issuer"] == s.ISSUER.did


def test_jose_refuses_a_changed_payload(credential, now):
    with pytest.raises(ProgramFailed, match="signature verification failed"):
        verify(s.with_payload(credential, jti="another"), s.status_list(now=now))
