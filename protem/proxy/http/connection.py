"""The agent's end of a call: its body as it arrives, and whether it is still there."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from starlette.types import Receive

from protem.domain.errors import Malformed, TooMany
from protem.operations.racing import first_of


class HungUp(Malformed):
    def __init__(self) -> None:
        super().__init__("caller_gone", "The request did not arrive whole. Send it again.")


def stalled() -> Malformed:
    return Malformed("incomplete_body", "The body did not arrive in time. Send it again.")


class Connection:
    """One task does all the receiving, since a `receive` that is cancelled may lose its data."""

    def __init__(self, receive: Receive, length: int | None) -> None:
        self.length = length
        """The size that the body was declared to have. None if it is chunked."""
        self.buffered = b""
        self.is_whole = length == 0
        self._receive = receive
        self._arrived: asyncio.Queue[bytes | None] = asyncio.Queue(2)
        self._discarding = False
        self._receiving: asyncio.Task[None] | None = None

    def _listen(self) -> "asyncio.Task[None]":
        # Not before it is needed: the first `receive` tells a client to go on with its body.
        self._receiving = self._receiving or asyncio.create_task(self._receive_all())
        return self._receiving

    async def _receive_all(self) -> None:
        while (message := await self._receive())["type"] == "http.request":
            if message.get("body") and not self._discarding:
                await self._arrived.put(message["body"])
            if not message.get("more_body") and not self._discarding:
                await self._arrived.put(None)

    def close(self) -> None:
        if self._receiving:
            self._receiving.cancel()

    def refuse_if_gone(self) -> None:
        if self._listen().done():
            raise HungUp

    async def hang_up(self) -> Any:
        """Raises `HungUp` when the agent does."""
        await asyncio.wait([self._listen()])
        raise HungUp

    async def buffer(self, limit: int, seconds: float) -> None:
        """Read on until the body is whole, is known to be past `limit`, or the time is up."""
        if not self.is_whole and (self.length or 0) <= limit:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await first_of(self._fill(limit), self.hang_up())

    async def _fill(self, limit: int) -> None:
        body = bytearray(self.buffered)
        try:
            while not self.is_whole and len(body) <= limit:
                chunk = await self._arrived.get()
                body += chunk or b""
                self.is_whole = chunk is None
        finally:
            self.buffered = bytes(body)

    async def body(self, patience: float) -> AsyncIterator[bytes]:
        """What was buffered, then the rest as fast as it is taken."""
        self._listen()
        yield self.buffered
        self.buffered = b""
        while not self.is_whole:
            try:
                async with asyncio.timeout(patience):
                    chunk = await self._arrived.get()
            except TimeoutError:
                raise stalled() from None
            self.is_whole = chunk is None
            yield chunk or b""

    def discard_rest(self) -> None:
        """A hang-up comes after the body, so a body that nobody takes would hide it."""
        self._discarding = True
        while not self._arrived.empty():
            self._arrived.get_nowait()


class Room:
    """The memory for held bodies. An agent may take a quarter, and so cannot shut others out."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._free = total
        self._taken = Counter[str]()

    @contextmanager
    def take(self, agent: str, size: int) -> Iterator[None]:
        mine = self._taken[agent]
        if size > self._free or (mine and mine + size > self._total // 4):
            raise TooMany(
                "too_much_held", "Too many large requests are being held. Wait for one to end.", 5
            )
        self._free -= size
        self._taken[agent] += size
        try:
            yield
        finally:
            self._free += size
            self._taken[agent] -= size
