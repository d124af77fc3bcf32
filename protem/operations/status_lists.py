"""The status lists, in which a verifier that is offline looks up a credential."""

import asyncio
import secrets
from collections import defaultdict

from protem.credentials.status_list import LIST_SIZE, StatusBits, sign_status_list
from protem.domain.errors import NotFound
from protem.operations.keyring import Keyring
from protem.store import issuer, ledger
from protem.store.database import Database, Reader


async def free_slot(db: Reader) -> int:
    """A random place, so that it says nothing of when or how many were minted."""
    start = await issuer.highest_slot(db) // LIST_SIZE * LIST_SIZE
    tried = [start + secrets.randbelow(LIST_SIZE) for _ in range(16)]
    taken = await issuer.taken_slots(db, tried)
    # Sixteen misses mean that this list is nearly full, and the next one begins.
    return next((slot for slot in tried if slot not in taken), tried[0] + LIST_SIZE)


class StatusLists:
    """Anyone may fetch a list, so each fetch reads only what changed since the last."""

    def __init__(self, store: Database, keyring: Keyring) -> None:
        self._store = store
        self._keyring = keyring
        self._bits: defaultdict[int, StatusBits] = defaultdict(StatusBits)
        self._seen = 0
        self._signed: dict[int, tuple[tuple[int, int], str]] = {}
        self._turn = asyncio.Lock()

    async def signed(self, number: int) -> str:
        if number > await issuer.highest_slot(self._store) // LIST_SIZE:
            raise NotFound("not_found", "There is no such status list.")
        async with self._turn:
            head = await ledger.read_head(self._store)
            version = (head.generation, head.now // 1000)
            if number not in self._signed or self._signed[number][0] != version:
                await self._catch_up()
                signer = await self._keyring.issuer(self._store)
                token = sign_status_list(signer, number, self._bits[number], head.now)
                self._signed[number] = (version, token)
            return self._signed[number][1]

    async def _catch_up(self) -> None:
        while True:
            slots, seen = await issuer.slots_ended_early(self._store, self._seen)
            if seen == self._seen:
                return
            for slot in slots:
                self._bits[slot // LIST_SIZE].set(slot % LIST_SIZE)
            self._seen = seen
            await asyncio.sleep(0)
