"""The gate's interrupt, and what it makes of the values that a thread is resumed with."""

from contextlib import suppress
from typing import Any, NoReturn

from langchain_core.messages import ToolCall
from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt

from protem.domain.messages.delegations import DelegationView


def pause(call: ToolCall, d: DelegationView) -> NoReturn:
    """The first two fields are those that LangGraph's UIs show."""
    description = f"{d.action} on {d.resource} needs approval: {d.approval_url}"
    payload = {
        "action_requests": [
            {"name": call["name"], "args": call["args"], "description": description}
        ],
        "review_configs": [
            {"action_name": call["name"], "allowed_decisions": ["approve", "reject"]}
        ],
        "reason": "pending",
        "delegation_id": d.id,
        "approval_url": d.approval_url,
    }
    while True:
        # Whatever this returns, Protem has just said that the request is pending.
        interrupt(payload)


def rejection() -> str | None:
    """The note of a resume that rejects the call. Any other resume value is used up unread."""
    note = None
    with suppress(GraphInterrupt):
        while True:
            match interrupt(None):
                case {"decisions": [{"type": "reject"} as decision, *_]}:
                    note = _note_in(decision)
                case {"type": "reject"} as decision:
                    note = _note_in(decision)
                case False:
                    note = ""
    return note


def _note_in(decision: dict[str, Any]) -> str:
    return str(decision.get("message") or "")
