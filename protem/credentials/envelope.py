"""The compact JWS around everything that Protem or an agent signs."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from joserfc import jws
from joserfc.errors import JoseError
from joserfc.jwk import OKPKey

from protem.credentials.errors import CredentialError
from protem.domain.errors import TooLarge
from protem.domain.text import visible

ALGORITHM = "Ed25519"
# An evidence file grows with a delegation's history. What an agent presents has a lower limit.
MAX_SIGNED_LENGTH = 64 * 2**20
MAX_PRESENTED_LENGTH = 64 * 2**10

_UNREADABLE = (JoseError, ValueError, TypeError, LookupError, AttributeError, RecursionError)
_T = TypeVar("_T")


class _Registry(jws.JWSRegistry):
    # The library's 512 bytes are too few for a `kid` under a long host name.
    max_header_length = 4096
    max_payload_length = MAX_SIGNED_LENGTH


_REGISTRY = _Registry(algorithms=[ALGORITHM])


def seal(payload: dict[str, Any], key: OKPKey, *, typ: str, kid: str) -> str:
    text = json.dumps(payload, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    # UTF-8 has no form for a lone surrogate; its backslash form is JSON's own escape.
    content = text.encode(errors="backslashreplace")
    header = {"alg": ALGORITHM, "typ": typ, "kid": kid}
    token = jws.serialize_compact(header, content, key, registry=_REGISTRY)
    if len(token) > MAX_SIGNED_LENGTH:
        raise TooLarge("too_large", "This is over 64 MiB when signed. Sign it in parts.")
    return token


@dataclass(frozen=True, slots=True)
class Unverified:
    """A JWS of the right form. Its payload is not parsed until `verify` has passed it."""

    unverified_kid: str
    _signed: jws.CompactSignature

    def verify(self, public_jwk: Mapping[str, Any], *, otherwise: str) -> dict[str, Any]:
        """The payload, if `public_jwk` signed it. If not, the error's code is `otherwise`."""
        try:
            key = OKPKey.import_key(dict(public_jwk))
            genuine = jws.validate_compact(self._signed, key, registry=_REGISTRY)
        except _UNREADABLE:
            genuine = False
        if not genuine:
            raise CredentialError(
                otherwise,
                "The signature does not match: the content was changed, or another key signed it. "
                "Use the original, unchanged.",
            )
        try:
            return {**json.loads(self._signed.payload.decode())}
        except _UNREADABLE:
            raise _malformed("its payload is not a JSON object") from None


def unseal(token: str, typ: str, max_length: int) -> Unverified:
    """Check all that can be checked without a key: size, form, algorithm and type."""
    if not isinstance(token, str):
        raise _malformed("it is not text")
    if len(token) > max_length:
        raise CredentialError(
            "token_too_large", f"A {typ} has at most {max_length:,} characters. Send the original."
        )
    try:
        # A token that was saved to a file usually ends in a newline.
        signed = jws.extract_compact(token.strip().encode(), registry=_REGISTRY)
        header = {**signed.protected}
    except _UNREADABLE:
        raise _malformed("it is not three base64url parts with a JSON header") from None
    if header["alg"] != ALGORITHM:
        raise CredentialError(
            "unsupported_algorithm", f"Only the algorithm {ALGORITHM} is accepted. Sign with that."
        )
    if header.get("typ") != typ:
        raise CredentialError("wrong_type", f"This token is not a {typ}. Send the right one.")
    if header.keys() != {"alg", "typ", "kid"} or not isinstance(header["kid"], str):
        raise _malformed("its header must hold alg, typ and kid, and nothing else")
    return Unverified(header["kid"], signed)


def read_as(shape: type[_T], value: object, *, code: str, what: str) -> _T:
    """`value` as a typed `shape`, or the error `code`."""
    try:
        return msgspec.convert(value, shape)
    except (msgspec.ValidationError, *_UNREADABLE) as error:
        # The library's message can quote the input, at any length.
        detail = visible(str(error)[:200])
        raise CredentialError(
            code, f"The {what} is not in Protem's format: {detail}. Get a new one."
        ) from None


def _malformed(cause: str) -> CredentialError:
    return CredentialError(
        "malformed_token", f"The token cannot be read: {cause}. Send it whole and unchanged."
    )
