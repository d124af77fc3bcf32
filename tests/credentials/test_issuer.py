import pytest

from protem.credentials import envelope
from protem.credentials.dids import did_document
from protem.credentials.issuer import Issuer, verify_signed
from protem.domain.errors import TooLarge
from tests.credentials import samples as s

TYP = "example+jwt"
TOKEN = s.ISSUER.sign({"size": 7}, TYP)


def test_a_large_payload_of_any_text_comes_back_unchanged():
    payload = {"records": ["é\u202e\\\ud800" * 50] * 2_000}
    assert verify_signed(s.ISSUER.sign(payload, TYP), TYP, s.DOCUMENT) == payload


def test_what_could_not_be_verified_is_not_signed(monkeypatch):
    monkeypatch.setattr(envelope, "MAX_SIGNED_LENGTH", 1_000)
    with pytest.raises(TooLarge):
        s.ISSUER.sign({"text": "x" * 1_000}, TYP)


def test_one_kind_does_not_pass_for_another():
    assert s.refusal(verify_signed, TOKEN, "other+jwt", s.DOCUMENT) == "wrong_type"


def test_an_earlier_did_and_key_verify_only_while_the_document_lists_both():
    today = Issuer("https://moved.example", s.key_named("rotated"))
    new = {today.key.key_id: today.key.public_jwk}
    both = new | {s.ISSUER.key.key_id: s.ISSUER.key.public_jwk}
    earlier = [s.ISSUER.did]
    assert verify_signed(TOKEN, TYP, did_document(today.did, both, earlier)) == {"size": 7}
    assert s.refusal(verify_signed, TOKEN, TYP, did_document(today.did, both)) == "foreign_issuer"
    without_key = did_document(today.did, new, earlier)
    assert s.refusal(verify_signed, TOKEN, TYP, without_key) == "unknown_key"


def test_a_key_must_be_listed_for_assertions():
    document = s.DOCUMENT | {"assertionMethod": []}
    assert s.refusal(verify_signed, TOKEN, TYP, document) == "unknown_key"


def test_an_error_page_is_not_a_document():
    assert s.refusal(verify_signed, TOKEN, TYP, {"error": {}}) == "invalid_did_document"
