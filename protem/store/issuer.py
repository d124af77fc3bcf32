"""The issuer's public keys and addresses, its credentials, and their places in the status lists."""

import json
from typing import Any

from sqlalchemy import bindparam, func, select

from protem.store import schema
from protem.store.database import Query, Reader, Writer, one_of
from protem.store.delegations import c

_keys = schema.issuer_keys.c
_urls = schema.public_urls.c
_credentials = schema.credentials.c

_KEYS = Query(select(_keys.key_id, _keys.public_jwk).order_by(_keys.seq.desc()))
_URLS = Query(select(_urls.url).order_by(_urls.seq.desc()))
_CREDENTIAL = Query(select(_credentials.vc).where(_credentials.ordinal == bindparam("ordinal")))
_HIGHEST_SLOT = Query(select(func.max(c.status_slot)))
_TAKEN_SLOTS = Query(select(c.status_slot).where(one_of(c.status_slot, "slots")))
_CHANGED_SLOTS = Query(
    select(c.changed_seq, c.status_slot, c.status, c.end_reason)
    .where(c.changed_seq > bindparam("seq"))
    .order_by(c.changed_seq)
    .limit(2000)
)


async def public_keys(db: Reader) -> dict[str, dict[str, Any]]:
    """By key id, newest first."""
    return {key_id: json.loads(jwk) for key_id, jwk in await db.fetch(_KEYS)}


async def add_key(db: Writer, key_id: str, public_jwk: dict[str, Any], seq: int) -> None:
    await db.insert(schema.issuer_keys, [(key_id, json.dumps(public_jwk), seq)])


async def public_urls(db: Reader) -> list[str]:
    """Every address that this issuer has had, newest first."""
    return list(dict.fromkeys(row[0] for row in await db.fetch(_URLS)))


async def add_public_url(db: Writer, url: str, seq: int) -> None:
    await db.insert(schema.public_urls, [(seq, url)])


async def credential(db: Reader, ordinal: int) -> str | None:
    return next((row[0] for row in await db.fetch(_CREDENTIAL, ordinal=ordinal)), None)


async def add_credential(db: Writer, ordinal: int, vc: str) -> None:
    await db.insert(schema.credentials, [(ordinal, vc)])


async def highest_slot(db: Reader) -> int:
    slot: int = (await db.fetch(_HIGHEST_SLOT))[0][0] or 0
    return slot


async def taken_slots(db: Reader, slots: list[int]) -> set[int]:
    return {row[0] for row in await db.fetch(_TAKEN_SLOTS, slots=slots)}


async def slots_ended_early(db: Reader, after_seq: int) -> tuple[list[int], int]:
    """Some credentials revoked or used up after that place, and the place to go on from."""
    rows = await db.fetch(_CHANGED_SLOTS, seq=after_seq)
    slots = [
        slot
        for _, slot, status, end_reason in rows
        if slot is not None and (status == "revoked" or end_reason == "used_up")
    ]
    return slots, rows[-1][0] if rows else after_seq
