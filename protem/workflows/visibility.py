"""How a delegation is found and read in the Temporal UI."""

import json

from temporalio.common import SearchAttributeKey, SearchAttributePair

from protem.domain.text import visible
from protem.workflows.messages import State

STATUS = SearchAttributeKey.for_keyword("ProtemStatus")
AGENT = SearchAttributeKey.for_keyword("ProtemAgent")
SUBJECT = SearchAttributeKey.for_keyword("ProtemSubject")
TASK = SearchAttributeKey.for_keyword("ProtemTask")
ACTION = SearchAttributeKey.for_keyword("ProtemAction")
KEYS = (STATUS, AGENT, SUBJECT, TASK, ACTION)

# Temporal's SQL visibility keeps a keyword in 255 characters, and a summary in 400 bytes.
_KEYWORD_CHARS = 255
_SUMMARY_BYTES = 80


def attributes(state: State) -> list[SearchAttributePair[str]]:
    values = (state.status, state.actor, state.subject, state.task, state.action)
    return [
        SearchAttributePair(key, value[:_KEYWORD_CHARS])
        for key, value in zip(KEYS, values, strict=True)
    ]


def _code(text: str, most_bytes: int = 4096) -> str:
    """The UI renders Markdown, in which only a code span is inert."""
    shown = visible(text).replace("`", "⟨U+0060⟩")
    # Measured as Temporal sends it, in JSON with everything beyond ASCII escaped.
    size = 0
    for end, char in enumerate(shown):
        size += len(json.dumps(char)) - 2
        if size > most_bytes:
            return f"`{shown[:end]}…`"
    return f"`{shown}`"


def summary(state: State) -> str:
    actor, action, task = (
        _code(t, _SUMMARY_BYTES) for t in (state.actor, state.action, state.task)
    )
    return f"{actor} asks for {action} in {task}"


def details(state: State) -> str:
    approvers = ", ".join(map(_code, state.approvers)) or "nobody"
    if state.is_open:
        clock = f"{'Live' if state.status == 'approved' else 'Waits'} until {state.due_at}"
    else:
        clock = f"Ended by {_code(state.ended_by or '')}"
    return "\n".join(
        (
            f"**{state.status}**" + (f" ({state.end_reason})" if state.end_reason else ""),
            "",
            f"- {_code(state.actor)} for {_code(state.subject)} in {_code(state.task)}",
            f"- {_code(state.action)} on {_code(state.resource)}",
            f"- Approved by {approvers} ({len(state.approvers)} of {state.approvals_required})",
            f"- {clock}",
        )
    )
