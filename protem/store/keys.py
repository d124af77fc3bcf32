"""Short keys of a fixed size, for lookups by several values that users choose."""

from hashlib import sha256

import msgspec


def key_of(*parts: str | int | None) -> str:
    return sha256(msgspec.json.encode(parts)).hexdigest()
