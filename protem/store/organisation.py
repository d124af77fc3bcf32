"""The applied organisation files, suspensions, and agents' public keys."""

from collections.abc import Collection

from sqlalchemy import bindparam, delete, func, select

from protem.store import schema
from protem.store.database import Query, Reader, Writer, one_of

_files = schema.organisations.c
_suspended = schema.suspensions.c
_keys = schema.agent_keys.c

_NEWEST = Query(select(func.max(_files.seq)))
_DOCUMENT = Query(select(_files.document).where(_files.seq == bindparam("seq")))
_SUSPENDED = Query(select(_suspended.name))
_REINSTATE = Query(delete(schema.suspensions).where(_suspended.name == bindparam("name")))
_DIDS = Query(select(_keys.name, _keys.did).where(one_of(_keys.name, "names")))
_FORGET = Query(delete(schema.agent_keys).where(one_of(_keys.name, "names")))


async def newest(db: Reader) -> int | None:
    """The place in the ledger at which the current file was applied."""
    seq: int | None = (await db.fetch(_NEWEST))[0][0]
    return seq


async def document(db: Reader, seq: int) -> str:
    text: str = (await db.fetch(_DOCUMENT, seq=seq))[0][0]
    return text


async def add(db: Writer, seq: int, text: str) -> None:
    await db.insert(schema.organisations, [(seq, text)])


async def suspended(db: Reader) -> frozenset[str]:
    return frozenset(row[0] for row in await db.fetch(_SUSPENDED))


async def suspend(db: Writer, name: str) -> None:
    await db.insert(schema.suspensions, [(name,)])


async def reinstate(db: Writer, name: str) -> None:
    await db.fetch(_REINSTATE, name=name)


async def dids(db: Reader, agents: Collection[str]) -> dict[str, str]:
    return {row[0]: row[1] for row in await db.fetch(_DIDS, names=list(agents))}


async def did_of(db: Reader, agent: str) -> str | None:
    return (await dids(db, [agent])).get(agent)


async def enrol(db: Writer, agent: str, did: str) -> None:
    await forget_keys(db, [agent])
    await db.insert(schema.agent_keys, [(agent, did)])


async def forget_keys(db: Writer, agents: Collection[str]) -> None:
    await db.fetch(_FORGET, names=list(agents))
