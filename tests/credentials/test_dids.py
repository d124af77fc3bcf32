import base58
import pytest

from protem.credentials.dids import did_document, did_key, did_web, ed25519_jwk, public_jwk_of
from protem.credentials.keys import SigningKey
from protem.domain.errors import Invalid
from tests.credentials import samples as s

P = 2**255 - 19
ORDER_8_Y = 2707385501144840649318225287225658788936804267575313519463743609750303402022


@pytest.mark.parametrize(
    ("url", "did"),
    [
        ("http://127.0.0.1:9191", "did:web:localhost%3A9191"),
        ("http://[::1]:9191/", "did:web:localhost%3A9191"),
        ("https://Protem.Example:443/", "did:web:protem.example"),
        ("https://example.com:8443/team/protem/", "did:web:example.com%3A8443:team:protem"),
        ("https://bücher.example", "did:web:xn--bcher-kva.example"),
    ],
)
def test_the_did_follows_the_public_url(url, did):
    assert did_web(url) == did


@pytest.mark.parametrize(
    "url",
    [
        "",
        "protem.example",
        "ftp://protem.example",
        "https://protem.example:port",
        "https://me:secret@protem.example",
        "https://protem.example/?a=1",
        "https://protem.example/a:b",
        "https://protem.example\n",
        "https://a..example",
        "https://192.0.2.1",
    ],
)
def test_a_url_that_makes_no_did_is_refused(url):
    with pytest.raises(Invalid, match="PROTEM_PUBLIC_URL"):
        did_web(url)


def test_a_did_key_gives_back_its_key():
    for key in (SigningKey.generate() for _ in range(200)):
        assert public_jwk_of(key.did) == key.public_jwk


def test_other_dids_are_refused():
    x25519 = "did:key:z" + base58.b58encode(b"\xec\x01" + bytes(range(32))).decode()
    for did in (s.ISSUER.did, x25519, s.AGENT.did[:-1], s.AGENT.did + "\n", "", None):
        assert s.refusal(public_jwk_of, did) == "invalid_did"


@pytest.mark.parametrize("sign", [0, 2**255])
@pytest.mark.parametrize("y", [0, 1, P - 1, ORDER_8_Y, P - ORDER_8_Y, P, P + 1, P + 3, 2])
def test_small_order_misspelt_and_off_curve_points_are_refused(y, sign):
    did = did_key(ed25519_jwk((y + sign).to_bytes(32, "little")))
    assert s.refusal(public_jwk_of, did) == "invalid_did"


def test_the_document_lists_each_key_under_each_name_and_nothing_private():
    jwks = {"new": s.AGENT.public_jwk | {"d": "secret"}, "old": s.ISSUER.key.public_jwk}
    document = did_document("did:web:b", jwks, ["did:web:a", "did:web:b"])
    ids = ["did:web:b#new", "did:web:b#old", "did:web:a#new", "did:web:a#old"]
    assert [method["id"] for method in document["verificationMethod"]] == ids
    assert document["assertionMethod"] == ids
    assert document["alsoKnownAs"] == ["did:web:a"]
    assert "secret" not in str(document)
