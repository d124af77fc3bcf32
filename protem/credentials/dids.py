"""DIDs: did:web names the issuer, did:key an agent; the DID document lists the issuer's keys."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import base58
from joserfc.util import urlsafe_b64decode, urlsafe_b64encode

from protem.credentials.errors import CredentialError
from protem.domain.errors import Invalid
from protem.domain.text import visible

_DID_KEY = re.compile(r"did:key:z(6Mk[1-9A-HJ-NP-Za-km-z]{44})")
_DID_SEGMENT = re.compile(r"[A-Za-z0-9._-]+")
_ED25519_MULTICODEC = b"\xed\x01"
_DEFAULT_PORTS = {"http": 80, "https": 443}

# The field and the curve constant of Ed25519 (RFC 8032, 5.1).
_P = 2**255 - 19
_D = -121665 * pow(121666, -1, _P) % _P


def did_web(public_url: str) -> str:
    """The DID of the issuer that answers at `public_url`."""

    def invalid(cause: str) -> Invalid:
        return Invalid(
            "invalid_public_url",
            f"The public URL {cause}. Set PROTEM_PUBLIC_URL to one like https://protem.example.com.",
        )

    try:
        url = urlsplit(public_url)
        host, port = (url.hostname or "").encode("idna").decode(), url.port
    except ValueError:
        raise invalid("has a host or port that cannot be read") from None
    if url.scheme not in _DEFAULT_PORTS or not host:
        raise invalid("must begin with http:// or https:// and a host")
    if re.search(r"[@?#\s]", public_url):
        raise invalid("may not hold a user name, a query, a fragment or a space")
    with suppress(ValueError):
        if not ip_address(host).is_loopback:
            raise invalid("needs a host name, because did:web does not allow an IP address")
        host = "localhost"
    path = url.path.rstrip("/").split("/")[1:]
    for segment in (host, *path):
        if not _DID_SEGMENT.fullmatch(segment):
            raise invalid(f'holds "{visible(segment)}", which cannot be part of a DID')
    if port not in (None, _DEFAULT_PORTS[url.scheme]):
        host += f"%3A{port}"
    return ":".join(("did:web", host, *path))


def ed25519_jwk(public_key: bytes) -> dict[str, str]:
    return {"kty": "OKP", "crv": "Ed25519", "x": urlsafe_b64encode(public_key).decode()}


def did_key(public_jwk: Mapping[str, str]) -> str:
    public_key = urlsafe_b64decode(public_jwk["x"].encode())
    return "did:key:z" + base58.b58encode(_ED25519_MULTICODEC + public_key).decode()


def did_key_url(did: str) -> str:
    """The DID URL of a did:key's only key, whose fragment repeats the key."""
    return f"{did}#{did.removeprefix('did:key:')}"


def public_jwk_of(did_key: str) -> dict[str, str]:
    """The public key inside an Ed25519 did:key. Anything else is `invalid_did`."""
    if isinstance(did_key, str) and (match := _DID_KEY.fullmatch(did_key)):
        decoded = base58.b58decode(match[1])
        if decoded[:2] == _ED25519_MULTICODEC and _is_sound_point(decoded[2:]):
            return ed25519_jwk(decoded[2:])
    raise CredentialError(
        "invalid_did",
        "This is not the did:key of a usable Ed25519 key (did:key:z6Mk…). Make a new key.",
    )


def _is_sound_point(public_key: bytes) -> bool:
    """OpenSSL accepts keys of small order, for which anyone can make a valid signature."""
    y = int.from_bytes(public_key, "little") % 2**255
    x_squared = (y * y - 1) * pow(_D * y * y + 1, -1, _P) % _P
    # Euler's criterion, which also leaves out x = 0: the points of order 1 and 2.
    on_curve = y < _P and pow(x_squared, (_P - 1) // 2, _P) == 1
    of_order_4_or_8 = y == 0 or (x_squared + y * y) % _P == 0
    return on_curve and not of_order_4_or_8


def did_document(
    did: str, public_jwks: Mapping[str, Mapping[str, str]], also_known_as: Sequence[str] = ()
) -> dict[str, Any]:
    """The issuer's DID document. `also_known_as` holds the DIDs of its earlier public URLs."""
    names = list(dict.fromkeys((did, *also_known_as)))
    # Each key is listed under each name, because stock tools look a `kid` up as it is written.
    methods = [
        {
            "id": f"{name}#{key_id}",
            "type": "JsonWebKey",
            "controller": did,
            "publicKeyJwk": {member: jwk[member] for member in ("kty", "crv", "x")},
        }
        for name in names
        for key_id, jwk in public_jwks.items()
    ]
    return {
        "@context": ["https://www.w3.org/ns/did/v1", "https://w3id.org/security/jwk/v1"],
        "id": did,
        **({"alsoKnownAs": names[1:]} if names[1:] else {}),
        "verificationMethod": methods,
        "assertionMethod": [method["id"] for method in methods],
    }
