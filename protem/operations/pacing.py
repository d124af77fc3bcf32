"""Long work on the ledger takes turns with calls, and leaves them most of the time."""

import asyncio
import time
from typing import ClassVar

from protem.store import ledger
from protem.store.database import Reader

# While calls come in, work rests for this many times as long as it ran.
_REST = 3
_BUSY_FOR_SECONDS = 0.02
# A turn that seems longer was spent waiting, for the database or for a slow reader.
_LONGEST_TURN_SECONDS = 0.01


class Pace:
    # Shared, so that ten exports at once take no more from calls than one does.
    _next_turn: ClassVar[float] = 0

    def __init__(self, db: Reader) -> None:
        self._db = db
        self._seq: int | None = None
        self._busy_until = 0.0
        self._began = time.monotonic()

    async def rest(self) -> None:
        """Call it after each small piece of work. On an idle ledger it costs next to nothing."""
        seq, now = (await ledger.read_head(self._db)).seq, time.monotonic()
        if self._seq not in (None, seq):
            self._busy_until = now + _BUSY_FOR_SECONDS
        self._seq = seq
        if now < self._busy_until:
            turn = min(now - self._began, _LONGEST_TURN_SECONDS)
            Pace._next_turn = max(now, Pace._next_turn + turn) + _REST * turn
            await asyncio.sleep(Pace._next_turn - now)
        else:
            await asyncio.sleep(0)
        self._began = time.monotonic()
