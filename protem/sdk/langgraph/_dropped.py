"""Calls that were waiting when a new message took the thread elsewhere."""

import logging
from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, RemoveMessage, ToolMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.runtime import RunControl

from protem.domain.errors import ProtemError
from protem.sdk.langgraph._asking import Refused
from protem.sdk.langgraph._turns import Turns

log = logging.getLogger("protem.sdk")

_DROPPED = Refused.because(
    "dropped",
    "A new message came before this call had a result. If it was waiting for approval, it did "
    "not run. Find out what happened before you repeat it.",
)


def answer_calls(messages: Sequence[AnyMessage], gated: Collection[str]) -> dict[str, Any] | None:
    """Providers refuse a history in which a call has no result."""
    at = next((i for i in reversed(range(len(messages))) if messages[i].type == "ai"), None)
    if at is None or not isinstance(asking := messages[at], AIMessage):
        return None
    after = messages[at + 1 :]
    answered = {m.tool_call_id for m in after if isinstance(m, ToolMessage)}
    waiting = [call for call in asking.tool_calls if call["id"] not in answered]
    if len(after) == len(answered) or not any(call["name"] in gated for call in asking.tool_calls):
        return None
    answers = [
        ToolMessage(_DROPPED.content, tool_call_id=call["id"], name=call["name"], status="error")
        for call in waiting
    ]
    everything = [RemoveMessage(id=REMOVE_ALL_MESSAGES), *messages[: at + 1], *answers, *after]
    return {"messages": everything} if answers else None


def withdraw(turns: Turns, thread: str, run: RunControl) -> None:
    with turns.join(thread, run) as turn:
        try:
            turn.take(give_up=lambda: False)
            turn.abandon_all()
        except ProtemError as error:
            log.warning("The requests of %s were not withdrawn: %s", thread, error)
