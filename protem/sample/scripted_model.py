"""A stand-in for a language model, so that the sample runs offline and the same way each time."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, Self

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from protem.domain.errors import Invalid

Script = Callable[[Sequence[BaseMessage]], AIMessage]


class ScriptedModel(BaseChatModel):
    """Answers with what `script` makes of the conversation. It understands nothing."""

    script: Script

    @classmethod
    def calling(cls, tool: str, /, **arguments: Any) -> Self:
        """Calls one tool, and then repeats its result."""

        def script(messages: Sequence[BaseMessage]) -> AIMessage:
            last = messages[-1]
            return (
                AIMessage(last.text) if isinstance(last, ToolMessage) else call(tool, **arguments)
            )

        return cls(script=script)

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **_: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self.script(messages))])


def call(tool: str, /, **arguments: Any) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": uuid.uuid4().hex}])


def chat_model(name: str | None, script: Script) -> BaseChatModel:
    """The model that LangChain knows by `name`, or with no name the script."""
    if name is None:
        return ScriptedModel(script=script)
    try:
        return init_chat_model(name)
    except Exception as error:
        # Each provider has errors of its own for a missing package or key.
        raise Invalid("invalid_model", f"The model {name} cannot be used. {error}") from error
