"""One gated call on its way through the gate."""

from dataclasses import dataclass

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import ToolMessage

from protem.domain.errors import TooMany, Unavailable
from protem.domain.messages.leases import Pause
from protem.domain.text import visible
from protem.sdk.langgraph import _pausing
from protem.sdk.langgraph._asking import Allowed, Question, Refused, Waiting
from protem.sdk.langgraph._place import Place
from protem.sdk.langgraph._turns import Turn
from protem.sdk.langgraph.errors import AlreadyResumed, Undecided


@dataclass(frozen=True, slots=True)
class AllowedCall:
    """What a tool needs to call a proxy, a gateway or a service with its own gate."""

    task: str
    on_behalf_of: str | None
    delegation_id: str | None
    """None if the call needed no grant."""


@dataclass(slots=True)
class Passage:
    """Its methods block, so async code calls them in a thread."""

    request: ToolCallRequest
    place: Place
    turn: Turn
    question: Question

    def admit(self) -> AllowedCall | ToolMessage:
        """Raises the interrupt if the call has to wait."""
        call, task = self.request.tool_call, self.question.task
        try:
            answer = self._answer()
        except (Unavailable, TooMany) as error:
            advice = f"{call['name']} did not run. Continue the thread with invoke(None, config)."
            raise Undecided(error.code, f"{error.message} {advice}") from error
        if isinstance(answer, Waiting):
            self.turn.keep_until(lambda: self._is_saved_as_waiting_for(answer.delegation.id))
            _pausing.pause(call, answer.delegation)
        self.turn.answered.add(self.question.call_id)
        if isinstance(answer, Allowed):
            return AllowedCall(task.id, task.on_behalf_of, answer.delegation_id)
        return ToolMessage(
            answer.content, tool_call_id=call["id"], name=call["name"], status="error"
        )

    def confirm(self) -> None:
        """A process that was frozen or cut off must not write over the one that took its place."""
        if self.turn.lost or (self.turn.may_have_lapsed() and self.place.saved().answered):
            self._give_way()

    def _answer(self) -> Allowed | Waiting | Refused:
        turn, place, call_id = self.turn, self.place, self.question.call_id
        turn.take(give_up=lambda: place.saved().answered)
        saved = place.saved()
        if saved.answered or turn.lost or not turn.taken:
            self._give_way()
        if saved.waits_for and (note := _pausing.rejection()) is not None:
            turn.abandoned.add(call_id)
            advice = "The user rejected this call. Do not repeat it as it is."
            return Refused.because("rejected", advice, note=visible(note) or None)
        answer = self.question.ask()
        if isinstance(answer, Waiting):
            id = answer.delegation.id
            turn.pause(Pause(call_id=call_id, delegation_id=id, checkpoint=place.root_checkpoint))
        return answer

    def _give_way(self) -> None:
        raise AlreadyResumed.of(self.place.thread)

    def _is_saved_as_waiting_for(self, delegation_id: str) -> bool:
        saved = self.place.saved()
        return saved.answered or saved.waits_for == delegation_id
