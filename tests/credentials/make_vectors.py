"""Writes vectors.json. Run `python -m tests.credentials.make_vectors` when a format changes."""

import gzip
import json
from dataclasses import replace
from pathlib import Path

from joserfc.util import urlsafe_b64encode

from protem.credentials.credential import mint
from protem.credentials.dids import did_document
from protem.credentials.issuer import Issuer
from tests.credentials import samples as s

OLD_KEY = s.key_named("earlier issuer")
MOVED = Issuer("http://localhost:9191", OLD_KEY)
DOCUMENT = did_document(
    s.ISSUER.did, {key.key_id: key.public_jwk for key in (s.ISSUER.key, OLD_KEY)}, [MOVED.did]
)


def vectors():
    good, clear, end = s.CREDENTIAL, s.status_list(), s.CAPABILITY.not_after
    terms = s.payload_of(good)["credentialSubject"]
    too_long = "u" + urlsafe_b64encode(gzip.compress(bytes(2**20), mtime=0)).decode()
    bomb = s.resigned(
        clear,
        credentialSubject=s.payload_of(clear)["credentialSubject"] | {"encodedList": too_long},
    )

    def case(name, refusal, credential=good, status_list=clear, now=s.NOW):
        return {
            "name": name,
            "refusal": refusal,
            "now": now,
            "credential": credential,
            "statusList": status_list,
        }

    return [
        case("bound to a key", None),
        case("bound to no key", None, mint(s.ISSUER, replace(s.CAPABILITY, holder_did=None))),
        case("an earlier DID and key", None, mint(MOVED, s.CAPABILITY)),
        case("neighbours revoked", None, good, s.status_list(s.INDEX - 1, s.INDEX + 1)),
        case("its last millisecond", None, good, s.status_list(now=end - 1), end - 1),
        case("at its end", "expired", now=end),
        case("before its start", "not_yet_valid", now=s.NOW - 5_001),
        case("two parts", "malformed_token", good.rpartition(".")[0]),
        case("a key in the header", "malformed_token", s.with_header(good, jwk=s.AGENT.public_jwk)),
        case("alg none", "unsupported_algorithm", s.unsigned(good)),
        case("alg HS256", "unsupported_algorithm", s.with_header(good, alg="HS256")),
        case("another typ", "wrong_type", s.ISSUER.sign(s.payload_of(good), "JWT")),
        case("a list as the credential", "wrong_type", clear),
        case("a foreign issuer", "foreign_issuer", mint(s.FOREIGNER, s.CAPABILITY)),
        case(
            "the issuer's DID with another key",
            "unknown_key",
            mint(Issuer(s.ISSUER.public_url, s.AGENT), s.CAPABILITY),
        ),
        case("the issuer's kid with another key", "bad_signature", s.resigned(good, s.AGENT)),
        case("a changed payload", "bad_signature", s.with_payload(good, jti="another")),
        case("another issuer named", "issuer_mismatch", s.resigned(good, issuer=s.FOREIGNER.did)),
        case("a later version", "malformed_claims", s.resigned(good, version=2)),
        case(
            "an unknown term",
            "malformed_claims",
            s.resigned(good, credentialSubject=terms | {"onlyOn": "Monday"}),
        ),
        case(
            "no approver",
            "malformed_claims",
            s.resigned(good, credentialSubject=terms | {"approvers": []}),
        ),
        case("another cnf", "binding_mismatch", s.resigned(good, cnf={"jwk": OLD_KEY.public_jwk})),
        case("revoked", "revoked", good, s.status_list(s.INDEX)),
        case("revoked in an old list", "revoked", good, s.status_list(s.INDEX), s.NOW + 60_001),
        case("another list", "wrong_status_list", good, s.status_list(number=s.LIST + 1)),
        case("a foreign list", "foreign_issuer", good, s.status_list(issuer=s.FOREIGNER)),
        case("a credential as the list", "wrong_type", good, good),
        case("a stale list", "stale_status_list", now=s.NOW + 60_001),
        case("a later list", "status_list_from_future", good, s.status_list(now=s.NOW + 5_001)),
        case("a gzip bomb", "malformed_status_list", good, bomb),
    ]


if __name__ == "__main__":
    content = {"version": 1, "didDocument": DOCUMENT, "vectors": vectors()}
    Path(__file__).with_name("vectors.json").write_text(json.dumps(content, indent=1) + "\n")
