"""Challenges that a gate mints alone and any replica checks, so that only spent ones are stored."""

import hashlib
import hmac
import re
import secrets

from protem.credentials.errors import CredentialError
from protem.credentials.vc import CLOCK_SKEW

NONCE_LIFETIME = 30_000

_NONCE = re.compile(r"(?P<body>v1\.(?P<expiry>[0-9]{1,16})\.[0-9a-f]{32})\.(?P<tag>[0-9a-f]{64})")


def nonce_key(service_token: str) -> bytes:
    """The secret that a gate shares with Protem and no agent has: its own token's SHA-256."""
    return hashlib.sha256(service_token.encode()).digest()


def mint_nonce(key: bytes, now: int) -> str:
    body = f"v1.{now + NONCE_LIFETIME}.{secrets.token_hex(16)}"
    return f"{body}.{_tag(key, body)}"


def verify_nonce(nonce: str, key: bytes, now: int) -> int:
    """When a genuine, live nonce expires. It has one spelling, so its text marks it as spent."""
    match = _NONCE.fullmatch(nonce)
    if not match or not hmac.compare_digest(match["tag"], _tag(key, match["body"])):
        raise CredentialError(
            "invalid_nonce", "This gate did not issue the nonce. Ask it for a new challenge."
        )
    expiry = int(match["expiry"])
    if now >= expiry:
        raise CredentialError(
            "nonce_expired",
            "The nonce has expired. Ask for a new challenge; if that fails too, "
            "check the gate's clock.",
        )
    if expiry > now + NONCE_LIFETIME + CLOCK_SKEW:
        raise CredentialError(
            "nonce_from_future", "The nonce is dated in the future. Check the gate's clock."
        )
    return expiry


def _tag(key: bytes, body: str) -> str:
    return hmac.new(key, f"protem-nonce {body}".encode(), "sha256").hexdigest()
