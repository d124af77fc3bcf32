"""Long work on the ledger takes turns with calls, and leaves them most of the time."""

import asyncio
import time
from dataclasses import dataclass

from protem.store import ledger
from protem.store.database import Reader

_BUSY_FOR_SECONDS = 0.05
# A turn that seems longer was spent waiting, for the database or for a slow reader.
_LONGEST_TURN_SECONDS = 0.025


@dataclass
class Lane:
    """Work of one kind. Ten exports at once take no more from calls than one does."""

    rest: float
    """While calls come in, it rests for this many times as long as it ran."""
    next_turn: float = 0


SEARCHES = Lane(rest=1)
WHOLE_LEDGER = Lane(rest=3)
# Apart, because behind an export it would fall behind the ledger.
INDEXING = Lane(rest=3)


class Pace:
    def __init__(self, db: Reader, lane: Lane) -> None:
        self._db, self._lane = db, lane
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
            lane, turn = self._lane, min(now - self._began, _LONGEST_TURN_SECONDS)
            lane.next_turn = max(now, lane.next_turn + turn) + lane.rest * turn
            await asyncio.sleep(lane.next_turn - now)
        else:
            await asyncio.sleep(0)
        self._began = time.monotonic()
