"""A `ToolNode` whose calls are saved one by one, so that a pause repeats none of the others."""

import asyncio
from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessage, ToolCall
from langchain_core.runnables import Runnable, RunnableLambda
from langgraph.func import task
from langgraph.prebuilt import ToolNode
from langgraph.types import Command


def one_task_a_call(node: ToolNode, messages_key: str) -> Runnable[Any, Any]:
    # The name is part of a task's id, which must not depend on `invoke` or `ainvoke`.
    as_task: Callable[[Callable[[ToolCall], Any]], Callable[[ToolCall], Any]] = task(name="call")

    def calls_in(state: Any) -> list[ToolCall]:
        messages = state[messages_key] if isinstance(state, dict) else getattr(state, messages_key)
        return next(m.tool_calls for m in reversed(messages) if isinstance(m, AIMessage))

    @as_task
    def call(tool_call: ToolCall) -> Any:
        return node.invoke([tool_call])

    @as_task
    async def acall(tool_call: ToolCall) -> Any:
        return await node.ainvoke([tool_call])

    def run(state: Any) -> list[Command[Any]]:
        running = [call(tool_call) for tool_call in calls_in(state)]
        return _updates([one.result() for one in running])

    async def arun(state: Any) -> list[Command[Any]]:
        running = [acall(tool_call) for tool_call in calls_in(state)]
        outputs = await asyncio.gather(*running, return_exceptions=True)
        for output in outputs:
            if isinstance(output, BaseException):
                raise output
        return _updates(outputs)

    return RunnableLambda(run, arun, name=node.name)


def _updates(outputs: list[Any]) -> list[Command[Any]]:
    parts = (part for out in outputs for part in (out if isinstance(out, list) else [out]))
    return [part if isinstance(part, Command) else Command(update=part) for part in parts]
