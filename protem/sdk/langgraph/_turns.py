"""A run's turn on a thread: a lease from Protem, kept until what the run did has been saved.

The lease is what tells "another process is running this call" from "it died while running it".
"""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from langgraph.runtime import RunControl

from protem.domain.errors import ProtemError
from protem.domain.messages.leases import Lease, LeaseView, Pause
from protem.sdk._wire import checked
from protem.sdk.client import Client

log = logging.getLogger("protem.sdk")

_WAIT_SECONDS = 5
_RETRY_SECONDS = 0.25
_FIRST_LOOK_SECONDS = 0.005
# LangGraph saves a result within milliseconds, but with `durability="exit"` at the run's end.
_LONGEST_SAVE_SECONDS = 120


class Turn:
    def __init__(self, turns: "Turns", thread: str, run: RunControl) -> None:
        self._turns = turns
        self.thread = thread
        self.run = run
        self._holder = secrets.token_hex(16)
        self._talking = threading.Lock()
        self._left = threading.Event()
        self._renewed_at: float | None = None
        self._unsaved: list[tuple[Callable[[], bool], float]] = []
        self.users = 0
        self.lost = False
        self.answered: set[str] = set()
        self.abandoned: set[str] = set()

    def _lease(self, **fields: Any) -> LeaseView:
        turns, asked_at = self._turns, time.monotonic()
        ours = {"graph": turns.graph, "thread": self.thread, "holder": self._holder}
        body = checked(Lease, **{"seconds": turns.seconds, **ours, **fields})
        view = turns.client.call("POST", "/v1/threads/lease", json=body, answer=LeaseView)
        if view.held:
            if self._renewed_at is None:
                # No daemon, so that a program that ends after its run still lets go.
                threading.Thread(target=self._keep, name="protem-lease", daemon=False).start()
            self._renewed_at = asked_at
        elif self._renewed_at is not None:
            self.lost = True
            self.run.request_drain("another process has taken over the thread")
        return view

    @property
    def taken(self) -> bool:
        return self._renewed_at is not None

    def try_to_take(self) -> LeaseView:
        with self._talking:
            return self._lease()

    def take(self, give_up: Callable[[], bool]) -> None:
        """Wait until the thread is this run's, or `give_up` says there is no point."""
        with self._talking:
            wait = 0.0
            while not self.taken and self.users and not self._lease(wait=wait).held:
                if give_up():
                    return
                wait = min(wait + 0.1, _WAIT_SECONDS)

    def pause(self, pause: Pause) -> None:
        with self._talking:
            self.answered.discard(pause.call_id)
            self._lease(paused=[pause])

    def abandon_all(self) -> None:
        with self._talking:
            self._lease(abandoned=[pause.call_id for pause in self._lease().pauses])

    def may_have_lapsed(self) -> bool:
        return time.monotonic() - (self._renewed_at or 0) >= self._turns.seconds

    def keep_until(self, saved: Callable[[], bool]) -> None:
        self._unsaved.append((saved, time.monotonic() + _LONGEST_SAVE_SECONDS))

    def wake(self) -> None:
        self._left.set()

    def _keep(self) -> None:
        renew_after, look = self._turns.seconds / 4, _FIRST_LOOK_SECONDS
        while not self._is_over():
            if self._left.wait(min(look, _RETRY_SECONDS)):
                self._left.clear()
                look = _FIRST_LOOK_SECONDS
            else:
                look = min(look * 2, _RETRY_SECONDS)
            if not self.lost and time.monotonic() - (self._renewed_at or 0) >= renew_after:
                self._tell()
        if not self.lost:
            self._tell(seconds=0, answered=list(self.answered), abandoned=list(self.abandoned))

    def _is_over(self) -> bool:
        if self.users:
            return False
        for entry in list(self._unsaved):
            saved, give_up = entry
            try:
                if not saved() and time.monotonic() < give_up:
                    return False
            except Exception:
                log.debug("The checkpointer of %s is gone", self.thread, exc_info=True)
            self._unsaved.remove(entry)
        return self._turns.end(self, unless=lambda: bool(self._unsaved))

    def _tell(self, **fields: Any) -> None:
        try:
            with self._talking:
                self._lease(**fields)
        except (ProtemError, RuntimeError) as error:
            # Protem is away, or the client was closed. The lease lapses by itself.
            log.debug("The lease on %s was not updated: %s", self.thread, error)


class Turns:
    """The calls of one run share a turn, and two runs never do."""

    # Shared by all gates, or a subagent's would wait for the lease that its own run holds.
    _lock = threading.Lock()
    _open: ClassVar[dict[Hashable, Turn]] = {}

    def __init__(self, client: Client, graph: str, seconds: float) -> None:
        self.client = client
        self.graph = graph
        self.seconds = seconds

    def _key(self, thread: str, run: RunControl) -> Hashable:
        return self.client._wire.token, self.graph, thread, run

    @contextmanager
    def join(self, thread: str, run: RunControl) -> Iterator[Turn]:
        """It never blocks. A turn that has been taken is kept for as long as anyone is in it."""
        with self._lock:
            turn = self._open.setdefault(self._key(thread, run), Turn(self, thread, run))
            turn.users += 1
        try:
            yield turn
        finally:
            with self._lock:
                turn.users -= 1
            self.end(turn, unless=lambda: turn.taken)
            turn.wake()

    def end(self, turn: Turn, unless: Callable[[], bool]) -> bool:
        key = self._key(turn.thread, turn.run)
        with self._lock:
            if turn.users or unless():
                return False
            if self._open.get(key) is turn:
                del self._open[key]
            return True
