"""Signing as the issuer, and verifying against its DID document."""

from collections.abc import Mapping
from typing import Any

import msgspec

from protem.credentials import envelope
from protem.credentials.dids import did_web
from protem.credentials.errors import CredentialError
from protem.credentials.keys import SigningKey


class Issuer:
    """One Protem: its public URL, the DID that follows from it, and the key that signs today."""

    def __init__(self, public_url: str, key: SigningKey) -> None:
        self.did = did_web(public_url)
        self.public_url = public_url.rstrip("/")
        self.key = key

    def sign(self, payload: dict[str, Any], typ: str) -> str:
        """A compact JWS. `typ` keeps one kind of signed thing from passing for another."""
        return self.key.sign(payload, typ=typ, kid=f"{self.did}#{self.key.key_id}")


class _Method(msgspec.Struct, rename="camel"):
    id: str
    public_key_jwk: dict[str, Any]


class _Document(msgspec.Struct, rename="camel"):
    id: str
    verification_method: list[_Method]
    assertion_method: list[str]
    also_known_as: tuple[str, ...] = ()


def verify_signed(token: str, typ: str, did_document: Mapping[str, Any]) -> dict[str, Any]:
    """The payload of a `typ` that the document's issuer signed, under any of its DIDs and keys."""
    unverified = envelope.unseal(token, typ, envelope.MAX_SIGNED_LENGTH)
    return verify_issuer(unverified, did_document)[1]


def verify_issuer(
    unverified: envelope.Unverified, did_document: Mapping[str, Any]
) -> tuple[str, dict[str, Any]]:
    """The DID under which the document's issuer signed, and the payload."""
    document = envelope.read_as(
        _Document, did_document, code="invalid_did_document", what="DID document"
    )
    kid = unverified.unverified_kid
    did = kid.partition("#")[0]
    if did != document.id and did not in document.also_known_as:
        raise CredentialError(
            "foreign_issuer",
            "This was not issued by the Protem that the DID document describes. "
            "Check that both come from the same server.",
        )
    keys = {method.id: method.public_key_jwk for method in document.verification_method}
    if kid not in keys or kid not in document.assertion_method:
        raise CredentialError(
            "unknown_key",
            "The DID document does not list the key that signed this. "
            "If the issuer's key was rotated, fetch the document again.",
        )
    return did, unverified.verify(keys[kid], otherwise="bad_signature")
