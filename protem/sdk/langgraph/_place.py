"""Where in a thread a tool call is, and what the checkpointer has saved for it."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    CheckpointTuple,
)
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Interrupt

from protem.domain.arguments import digest

_CHECKPOINTER = "__pregel_checkpointer"
_NOT_RESULTS = {*WRITES_IDX_MAP, "__error_source_node__"}
_READ_SECONDS = 30

_T = TypeVar("_T")


async def in_own_thread(blocking: Callable[[], _T]) -> _T:
    """Not in the loop's few: it may wait for a checkpointer or a tool that needs one of them."""
    pool = ThreadPoolExecutor(1, "protem-gate")
    try:
        return await asyncio.wrap_future(pool.submit(copy_context().run, blocking))
    finally:
        pool.shutdown(wait=False)


@dataclass(frozen=True, slots=True)
class Saved:
    answered: bool = False
    """The call has a result, or the thread has moved past it."""
    failed: bool = False
    waits_for: str | None = None
    """The delegation in the gate's interrupt."""


@dataclass(frozen=True, slots=True)
class Checkpoints:
    """A checkpointer, read from any thread but that of `loop`."""

    saver: BaseCheckpointSaver[Any]
    loop: asyncio.AbstractEventLoop | None

    def get(self, thread: str, namespace: str = "", **more: str) -> CheckpointTuple | None:
        config: RunnableConfig = {
            "configurable": {"thread_id": thread, "checkpoint_ns": namespace, **more}
        }
        if self.loop is None:
            return self.saver.get_tuple(config)
        reading = asyncio.run_coroutine_threadsafe(self.saver.aget_tuple(config), self.loop)
        return reading.result(_READ_SECONDS)


@dataclass(frozen=True, slots=True)
class Place:
    """One task of one step. It is the same each time that the thread is resumed."""

    checkpoints: Checkpoints
    thread: str
    namespace: str
    checkpoint: str
    root_checkpoint: str
    task: str

    @classmethod
    def of(
        cls, runtime: ToolRuntime[Any, Any], loop: asyncio.AbstractEventLoop | None
    ) -> Self | None:
        """None if the run is not saved."""
        configurable, info = runtime.config.get("configurable", {}), runtime.execution_info
        saver = configurable.get(_CHECKPOINTER)
        if not isinstance(saver, BaseCheckpointSaver) or info is None or info.thread_id is None:
            return None
        by_namespace: dict[str, str] = configurable["checkpoint_map"]
        namespace = next(ns for ns, id in by_namespace.items() if id == info.checkpoint_id)
        return cls(
            Checkpoints(saver, loop),
            str(info.thread_id),
            namespace,
            info.checkpoint_id,
            by_namespace.get("", info.checkpoint_id),
            info.task_id,
        )

    def call_id(self, tool_call_id: str | None) -> str:
        """A model may repeat its ids across threads and turns. A task's id is unique."""
        return digest({"thread": self.thread, "task": self.task, "call": tool_call_id})[:32]

    def saved(self) -> Saved:
        latest = self.checkpoints.get(self.thread, self.namespace)
        if latest is None or latest.checkpoint["id"] != self.checkpoint:
            # Ids sort by time. An older one means that this step is still being written.
            return Saved(answered=latest is not None and latest.checkpoint["id"] > self.checkpoint)
        writes = {key: value for id, key, value in latest.pending_writes or () if id == self.task}
        return Saved(
            answered=not writes.keys() <= _NOT_RESULTS,
            failed=ERROR in writes,
            waits_for=_delegation_in(writes.get(INTERRUPT, ())),
        )


def _delegation_in(interrupts: Sequence[Interrupt[Any]]) -> str | None:
    values = (one.value for one in interrupts if isinstance(one.value, dict))
    return next((value["delegation_id"] for value in values if "delegation_id" in value), None)
