"""Continuing paused threads when their requests are settled, with nobody calling anything."""

import asyncio
import logging
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.pregel import Pregel
from langgraph.runtime import RunControl

from protem.domain.messages.leases import DueFilter, DueThread, DueThreads, PauseView
from protem.sdk.langgraph._place import Checkpoints, in_own_thread
from protem.sdk.langgraph._turns import Turn
from protem.sdk.langgraph.errors import AlreadyResumed, Misconfigured, Undecided
from protem.sdk.langgraph.gate import Gate

log = logging.getLogger("protem.sdk")

_POLL_SECONDS = 20
_RETRY_SECONDS = 1
# Saved with each checkpoint of a resumed run, so that another process knows it may take over.
_MARK = "protem_resumed"
_NOT_THE_USERS = re.compile(
    r"source|step|parents|run_id|counters_since_delta_snapshot|(langgraph|lc|ls)_.*"
)


@dataclass(frozen=True, slots=True)
class Resumed:
    """How a continued run ended: with `output`, which may hold new interrupts, or `error`."""

    thread_id: str
    output: Any = None
    error: Exception | None = None


class Resumer:
    """While entered, with `with` or `async with`, it continues the threads that `gate` paused.

    They may have been paused by any process, at any time. Of several processes, one runs a
    thread, and another takes over if that one dies.
    """

    def __init__(
        self,
        graph: Pregel[Any, Any, Any, Any],
        gate: Gate,
        *,
        on_result: Callable[[Resumed], object] | None = None,
        context: Callable[[str], Any] | None = None,
        max_threads: int = 16,
    ) -> None:
        """`on_result` is called from a worker thread. `context` gives a thread's run context."""
        if not isinstance(graph.checkpointer, BaseCheckpointSaver):
            raise Misconfigured(
                "no_checkpointer", "Give the Resumer the outermost graph, with its checkpointer."
            )
        if graph.context_schema is not None and context is None:
            raise Misconfigured(
                "no_context",
                "LangGraph does not save a run's context. Pass `context=`, a function from a "
                "thread's id to its context.",
            )
        self._graph = graph
        self._saver = graph.checkpointer
        self._turns = gate.turns
        self._on_result = on_result
        self._context = context
        self._max_threads = max_threads

    def __enter__(self) -> Self:
        self._start(None)
        return self

    def __exit__(self, *_: object) -> None:
        """Waits for the runs that are under way. What is still paused stays so."""
        self._stopping.set()
        self._workers.shutdown()

    async def __aenter__(self) -> Self:
        self._start(asyncio.get_running_loop())
        return self

    async def __aexit__(self, *_: object) -> None:
        await in_own_thread(self.__exit__)

    def _start(self, loop: asyncio.AbstractEventLoop | None) -> None:
        self._checkpoints = Checkpoints(self._saver, loop)
        self._stopping = threading.Event()
        self._room = threading.Semaphore(self._max_threads)
        self._workers = ThreadPoolExecutor(self._max_threads, "protem-resume")
        # A daemon, since a long poll cannot be broken off. It holds nothing while it waits.
        threading.Thread(
            target=self._listen, args=[self._stopping], name="protem-resumer", daemon=True
        ).start()

    def _listen(self, stopping: threading.Event) -> None:
        seen, troubled = None, False
        while not stopping.is_set():
            asked_at = time.monotonic()
            try:
                wanted = DueFilter(
                    graph=self._turns.graph, wait=0 if troubled else _POLL_SECONDS, seen=seen
                )
                due = self._turns.client.call(
                    "GET", "/v1/threads/due", params=wanted, answer=DueThreads
                )
                if troubled:
                    # Leases lapse in an outage. Those who are alive renew theirs first.
                    troubled = False
                    stopping.wait(_RETRY_SECONDS)
                elif self._offer_all(due.items, stopping):
                    seen = None
                elif due.items and due.version != seen:
                    seen = due.version
                else:
                    # A server that is shutting down answers at once.
                    stopping.wait(_RETRY_SECONDS - (time.monotonic() - asked_at))
            except Exception as error:
                if not troubled and not stopping.is_set():
                    log.warning("Paused threads cannot continue for now. %s", error)
                troubled = True
                stopping.wait(_RETRY_SECONDS)

    def _offer_all(self, due: list[DueThread], stopping: threading.Event) -> bool:
        """False if none is ours. One that cannot be read holds up none of the others."""
        offered, unread = False, []
        for one in due:
            if stopping.is_set():
                break
            try:
                ours = self._is_saved_here(one)
            except Exception as error:
                unread.append(f"{one.thread} ({error!r})")
                continue
            if ours:
                offered = True
                self._offer(one)
        if unread:
            log.warning("Paused threads that cannot be read: %d, first %s", len(unread), unread[0])
        return offered

    def _is_saved_here(self, due: DueThread) -> bool:
        """False for a thread that some other checkpointer holds."""
        latest = self._checkpoints.get(due.thread)
        return latest is not None and (
            latest.checkpoint["id"] == due.checkpoint
            or self._checkpoints.get(due.thread, checkpoint_id=due.checkpoint) is not None
        )

    def _offer(self, due: DueThread) -> None:
        with ExitStack() as stack:
            stack.enter_context(self._room)
            turn = stack.enter_context(self._turns.join(due.thread, RunControl()))
            if (lease := turn.try_to_take()).held:
                self._workers.submit(self._work, stack.pop_all(), turn, lease.pauses)

    def _work(self, held: ExitStack, turn: Turn, pauses: list[PauseView]) -> None:
        with held:
            try:
                ended = self._continue(turn, pauses)
            except Exception:
                log.exception("Resuming the thread %s failed", turn.thread)
                self._stopping.wait(_RETRY_SECONDS)
                return
        # After the turn, so that `on_result` may run the thread again.
        if ended and self._on_result:
            try:
                self._on_result(ended)
            except Exception:
                log.exception("on_result failed for the thread %s", turn.thread)

    def _continue(self, turn: Turn, pauses: list[PauseView]) -> Resumed | None:
        # Read under the lease: another process may have run the thread a moment ago.
        latest = self._checkpoints.get(turn.thread)
        settled = {pause.call_id for pause in pauses if pause.settled}
        if latest is None or not settled:
            return None
        here = {pause.call_id for pause in pauses if pause.checkpoint == latest.checkpoint["id"]}
        if not settled & here and not latest.metadata.get(_MARK):
            turn.abandoned.update(settled)
            return None
        turn.answered.update(settled)
        try:
            return Resumed(turn.thread, output=self._invoke(turn, latest))
        except Undecided as error:
            turn.answered.clear()
            log.warning("The thread %s stays paused. %s", turn.thread, error)
            self._stopping.wait(_RETRY_SECONDS)
        except Exception as error:
            if turn.lost or isinstance(error, AlreadyResumed):
                log.warning("This process gave way to another on the thread %s", turn.thread)
                return None
            log.exception("The thread %s failed after it was resumed", turn.thread)
            return Resumed(turn.thread, error=error)
        return None

    def _invoke(self, turn: Turn, latest: CheckpointTuple) -> Any:
        # LangGraph saves the plain values of a run's `configurable` as metadata.
        kept = {k: v for k, v in latest.metadata.items() if not _NOT_THE_USERS.fullmatch(k)}
        config: RunnableConfig = {
            "configurable": {**kept, "thread_id": turn.thread},
            "metadata": {_MARK: True},
        }
        options: dict[str, Any] = {
            "context": self._context and self._context(turn.thread),
            "control": turn.run,
            "durability": "sync",
        }
        if loop := self._checkpoints.loop:
            run = self._graph.ainvoke(None, config, **options)
            return asyncio.run_coroutine_threadsafe(run, loop).result()
        return self._graph.invoke(None, config, **options)
