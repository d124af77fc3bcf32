"""The signature on an evidence file. It covers each part apart, so that an edit can be placed."""

import json
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any, Literal

import msgspec

from protem.credentials import envelope
from protem.credentials.errors import CredentialError
from protem.credentials.issuer import Issuer, verify_signed
from protem.domain.arguments import parse_json
from protem.domain.errors import Invalid
from protem.domain.messages.audit import Evidence

_TYP = "protem-evidence+jwt"
# Not RFC 8785, which has no form for the large integers that arguments such as 1e20 are read as.
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


class _Signed(msgspec.Struct):
    version: Literal[1]
    parts: dict[str, str]


def digests(document: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each part's JSON Pointer and digest. A part is a member of the file, or of one of those."""
    for name, value in document.items():
        if name == "signature":
            continue
        place = _pointer("", name)
        if isinstance(value, dict):
            yield place, "object"
            yield from ((_pointer(place, key), _digest(part)) for key, part in value.items())
        elif isinstance(value, list):
            yield place, "array"
            yield from ((f"{place}/{n}", _digest(part)) for n, part in enumerate(value))
        else:
            yield place, _digest(value)


def _pointer(parent: str, name: str) -> str:
    return f"{parent}/{name.replace('~', '~0').replace('/', '~1')}"


def _digest(part: object) -> str:
    return sha256(_canonical(part).encode()).hexdigest()


def sign(issuer: Issuer, parts: dict[str, str]) -> str:
    return issuer.sign({"version": 1, "parts": parts}, _TYP)


def verify_evidence(file: bytes, did_document: Mapping[str, Any]) -> Evidence:
    """Verify an evidence file against the DID document of an issuer that you trust.

    1. It is JSON that every reader reads the same way.
    2. A key in the document signed its list of parts.
    3. It has exactly those parts, each unchanged.
    """
    # (1)
    document = parse_json(file)
    if not isinstance(document, dict) or "signature" not in document:
        raise Invalid(
            "not_evidence",
            "This file has no /signature. Fetch evidence with `protem audit evidence ID`.",
        )

    # (2)
    try:
        payload = verify_signed(document["signature"], _TYP, did_document)
    except CredentialError as error:
        raise CredentialError(error.code, f"At /signature: {error}") from None
    signed = envelope.read_as(_Signed, payload, code="invalid_evidence", what="evidence").parts

    # (3)
    found = dict(digests(document))
    edits = [
        f"{place[:200]} was "
        + ("added" if place not in signed else "changed" if place in found else "removed")
        for place in signed | found
        if signed.get(place) != found.get(place)
    ]
    if edits:
        more = f", and {len(edits) - 3} more" if edits[3:] else ""
        raise CredentialError(
            "evidence_edited",
            f"The evidence was edited after it was signed: {', '.join(edits[:3])}{more}. "
            "Do not rely on it; fetch it again.",
        )
    return Evidence.model_validate(document)
