"""What a capability and a status list share: each is a W3C VC 2.0, secured as `vc+jwt`."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec

from protem.credentials import envelope
from protem.credentials.errors import CredentialError
from protem.credentials.issuer import Issuer, verify_issuer
from protem.domain.text import rfc3339

TYP = "vc+jwt"
CONTEXT = "https://www.w3.org/ns/credentials/v2"
# How far a signer's clock may run ahead of a verifier's. Nothing is allowed past its end.
CLOCK_SKEW = 5_000

Moment = Annotated[datetime, msgspec.Meta(tz=True)]


class Claims(msgspec.Struct, rename="camel"):
    issuer: str
    valid_from: Moment
    valid_until: Moment


_C = TypeVar("_C", bound=Claims)


def sign_vc(
    issuer: Issuer, kind: str, valid_from: int, valid_until: int, claims: dict[str, Any]
) -> str:
    payload = {
        "@context": [CONTEXT],
        "type": ["VerifiableCredential", kind],
        "issuer": issuer.did,
        "validFrom": rfc3339(valid_from),
        "validUntil": rfc3339(valid_until),
        # For JWT libraries, which read whole seconds. Rounding down never lengthens a grant.
        "iss": issuer.did,
        "iat": valid_from // 1000,
        "exp": valid_until // 1000,
    }
    return issuer.sign(payload | claims, TYP)


def verify_vc(token: str, kind: str, shape: type[_C], did_document: Mapping[str, Any]) -> _C:
    """The claims of a `kind` that the document's issuer signed. The caller checks the times."""
    unverified = envelope.unseal(token, TYP, envelope.MAX_PRESENTED_LENGTH)
    signer, payload = verify_issuer(unverified, did_document)
    if payload.get("type") != ["VerifiableCredential", kind]:
        raise CredentialError("wrong_type", f"This token is not a {kind}. Send the right one.")
    claims = envelope.read_as(shape, payload, code="malformed_claims", what=kind)
    if claims.issuer != signer:
        raise CredentialError(
            "issuer_mismatch", f"The {kind} names an issuer other than its signer. Get a new one."
        )
    return claims
