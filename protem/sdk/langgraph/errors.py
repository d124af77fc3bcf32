"""Errors that end a run and leave its thread as it was.

Each is a `GraphBubbleUp`, so no retry or error middleware turns it into a tool's result, and
LangGraph saves nothing for the call.
"""

from langgraph.errors import GraphBubbleUp

from protem.domain.errors import Conflict, Invalid, Unavailable


class Misconfigured(Invalid, GraphBubbleUp):
    """The graph is built in a way that the gate cannot make safe."""


class Undecided(Unavailable, GraphBubbleUp):
    """Protem gave no answer. The tool did not run, and the thread can be continued later."""


class AlreadyResumed(Conflict, GraphBubbleUp):
    """Another run has continued the thread. Read its state for the result."""

    @classmethod
    def of(cls, thread: str) -> "AlreadyResumed":
        return cls(
            "already_resumed",
            f"Another run has continued the thread {thread}. Read its result with get_state().",
        )
