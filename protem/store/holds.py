"""The requests that the proxy holds."""

import msgspec
from sqlalchemy import Integer, bindparam, func, select

from protem.domain.delegation import HeldRequest
from protem.store import schema
from protem.store.database import Query, Reader

_held = schema.held_requests.c

_START = Query(
    select(
        _held.method,
        _held.path,
        _held.query,
        _held.headers,
        func.substr(_held.body, 1, bindparam("most", type_=Integer())),
        func.length(_held.body),
    ).where(_held.ordinal == bindparam("n"))
)


async def request(db: Reader, ordinal: int, most: int) -> tuple[HeldRequest | None, int]:
    """A hold's request with the first `most` bytes of its body, and the size of the whole body."""
    for method, path, query, headers, start, size in await db.fetch(_START, n=ordinal, most=most):
        pairs = msgspec.json.decode(headers, type=tuple[tuple[str, str], ...])
        return HeldRequest(method, path, query, pairs, start or b""), size
    return None, 0
