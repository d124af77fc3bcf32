"""A ledger record. Its hash is the SHA-256 of the very bytes that are stored."""

from hashlib import sha256
from typing import Any, Literal

import msgspec

VERSION = 1
GENESIS = "0" * 64

Event = Literal[
    "decision",
    "check",
    "upstream_answered",
    "requested",
    "request_refused",
    "vote",
    "vote_refused",
    "approved",
    "denied",
    "expired",
    "revoked",
    "call_cut",
    "organisation_applied",
    "token_issued",
    "token_revoked",
    "signed_in",
    "agent_enrolled",
    "suspended",
    "reinstated",
    "key_added",
    "public_url_set",
    "restored",
    "archived",
]


class Record(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True, gc=False):
    """A field that does not apply is left out of the stored form."""

    v: int = 0
    seq: int = 0
    at: str = ""
    event: Event
    by: str | None = None
    """Who did it, where that is not the actor."""
    actor: str | None = None
    subject: str | None = None
    task: str | None = None
    action: str | None = None
    resource: str | None = None
    allow: bool | None = None
    """Set on a `decision` only."""
    reason: str | None = None
    """A stable code. What someone wrote is `detail["note"]`."""
    delegation_id: str | None = None
    via: str | None = None
    spent: bool = False
    detail: dict[str, Any] | None = None
    prev_hash: str = ""


_encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Record).decode


def hash_of(stored: bytes) -> str:
    return sha256(stored).hexdigest()


def seal(record: Record, seq: int, at: str, prev_hash: str) -> tuple[int, str, str]:
    """Give `record` its place in the chain. Returns the row to store: place, text and hash."""
    record.v, record.seq, record.at, record.prev_hash = VERSION, seq, at, prev_hash
    stored = _encode(record)
    return seq, stored.decode(), hash_of(stored)
