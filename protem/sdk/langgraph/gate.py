"""The middleware. A tool runs only on a fresh allow from Protem, and once."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState, ToolCallRequest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.runtime import RunControl, Runtime, get_runtime
from langgraph.types import Command

from protem.domain.text import visible
from protem.sdk.client import Client
from protem.sdk.langgraph import _dropped, _node
from protem.sdk.langgraph._asking import Question
from protem.sdk.langgraph._passage import AllowedCall, Passage
from protem.sdk.langgraph._place import Place, in_own_thread
from protem.sdk.langgraph._turns import Turns
from protem.sdk.langgraph.errors import Misconfigured
from protem.sdk.langgraph.rules import Rule

Result = ToolMessage | Command[Any]
FromRuntime = str | Callable[[ToolRuntime[Any, Any]], str | None] | None


_current: ContextVar[AllowedCall] = ContextVar("protem_call")


def current_call() -> AllowedCall:
    """Inside a gated tool, the call that is running."""
    if call := _current.get(None):
        return call
    raise Misconfigured("not_gated", "No gated tool is running. Add this one to the Gate's rules.")


class Gate(AgentMiddleware[AgentState[Any], Any]):
    """Pauses a tool's call until a person has approved it. It goes last in `middleware`."""

    def __init__(
        self,
        client: Client,
        rules: Mapping[str, Rule | tuple[str, str] | None],
        *,
        task: FromRuntime = None,
        on_behalf_of: FromRuntime = None,
        graph: str = "default",
        lease_seconds: float = 10,
    ) -> None:
        """`rules` maps a tool's name to its action and resource. Other tools are not gated.

        `task` is the thread's id by default, and `on_behalf_of` the agent's owner. `graph` tells
        apart graphs that share a token and a checkpointer. After `lease_seconds` of silence, a
        process is taken for dead.
        """
        if not isinstance(client, Client):
            raise Misconfigured("not_a_client", "Give the Gate a Client, in async code too.")
        if not 1 <= lease_seconds <= 300:
            raise Misconfigured("invalid_lease", "Give lease_seconds from 1 to 300.")
        self.turns = Turns(client, graph, lease_seconds)
        self._client = client
        self._rules = {name: Rule(*r) if isinstance(r, tuple) else r for name, r in rules.items()}
        self._task = task
        self._on_behalf_of = on_behalf_of

    def tool_node(
        self, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any
    ) -> Runnable[Any, Any]:
        """For a hand-built `StateGraph`, in place of `ToolNode(tools, **options)`."""
        wrappers: dict[str, Any] = {
            "wrap_tool_call": self.wrap_tool_call,
            "awrap_tool_call": self.awrap_tool_call,
        }
        node = ToolNode(tools, **wrappers, **options)
        return _node.one_task_a_call(node, options.get("messages_key", "messages"))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        rule = self._rule_for(request, handler)
        with self._entered(request, rule, None) as passage:
            if passage is None:
                return handler(request)
            admitted = passage.admit()
            if isinstance(admitted, ToolMessage):
                return admitted
            with _running(admitted):
                result = handler(request)
            passage.confirm()
            return result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        rule = self._rule_for(request, handler)
        with self._entered(request, rule, asyncio.get_running_loop()) as passage:
            if passage is None:
                return await handler(request)
            admitted = await in_own_thread(passage.admit)
            if isinstance(admitted, ToolMessage):
                return admitted
            with _running(admitted):
                result = await handler(request)
            await in_own_thread(passage.confirm)
            return result

    def before_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> dict[str, Any] | None:
        """A new message drops a pause. Its request is withdrawn, and its call answered."""
        gated = {name for name, rule in self._rules.items() if rule}
        update = _dropped.answer_calls(state["messages"], gated)
        thread = get_config().get("configurable", {}).get("thread_id")
        if update and thread is not None:
            _dropped.withdraw(self.turns, str(thread), _run())
        return update

    async def abefore_agent(
        self, state: AgentState[Any], runtime: Runtime[Any]
    ) -> dict[str, Any] | None:
        return await in_own_thread(lambda: self.before_agent(state, runtime))

    def _rule_for(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Rule | None:
        _require_innermost(handler)
        if request.tool is None:
            return None
        name = request.tool.name
        if name not in self._rules:
            if unknown := self._rules.keys() - {tool.name for tool in request.runtime.tools}:
                raise Misconfigured(
                    "unknown_tool",
                    f"The Gate has a rule for {', '.join(sorted(unknown))}, which is no tool, and "
                    f"none for {name}. Mend the name, or give {name} the rule None.",
                )
            return None
        rule = self._rules[name]
        if rule and (missing := rule.fields - request.tool.args.keys()):
            raise Misconfigured(
                "unknown_argument", f"{name} has no argument {min(missing)}. Mend its rule."
            )
        return rule

    @contextmanager
    def _entered(
        self, request: ToolCallRequest, rule: Rule | None, loop: asyncio.AbstractEventLoop | None
    ) -> Iterator[Passage | None]:
        place = Place.of(request.runtime, loop)
        if place is None:
            raise Misconfigured(
                "no_checkpointer",
                "A paused call cannot continue unless the graph is saved. Pass `checkpointer=` to "
                "create_agent() or compile(), and a thread_id in the config.",
            )
        # A call that is not gated joins too, or the thread could be resumed while it runs.
        with self.turns.join(place.thread, _run()) as turn:
            question = None if rule is None else self._question(request, rule, place)
            passage = None if question is None else Passage(request, place, turn, question)
            try:
                yield passage
            except GraphBubbleUp:
                raise
            except Exception:
                turn.keep_until(lambda: (saved := place.saved()).answered or saved.failed)
                raise
            turn.keep_until(lambda: place.saved().answered)

    def _question(self, request: ToolCallRequest, rule: Rule, place: Place) -> Question:
        def given(value: FromRuntime) -> str | None:
            return value(request.runtime) if callable(value) else value

        call, schema = request.tool_call, request.tool.args if request.tool else {}
        return Question(
            self._client,
            self._client.task(given(self._task) or place.thread, given(self._on_behalf_of)),
            rule,
            place.call_id(call["id"]),
            call["args"],
            {name: field["default"] for name, field in schema.items() if "default" in field},
            _ignored(request),
            _reason(request),
        )


@contextmanager
def _running(call: AllowedCall) -> Iterator[None]:
    token = _current.set(call)
    try:
        yield
    finally:
        _current.reset(token)


def _run() -> RunControl:
    """LangGraph makes one for each run, and shares it with the run's tasks and subgraphs."""
    return get_runtime().control or RunControl()


def _require_innermost(handler: Callable[..., Any]) -> None:
    """LangChain does not say where a middleware stands. What it is given to call does."""
    if not getattr(handler, "__qualname__", "").startswith(f"{ToolNode.__name__}._"):
        raise Misconfigured(
            "gate_not_last",
            "A middleware after the Gate could change a call once it has been checked. "
            "Move the Gate to the end of the `middleware` list.",
        )
    if inspect.getclosurevars(handler).nonlocals.get("input_type") != "tool_calls":
        raise Misconfigured(
            "shared_tool_node",
            "A ToolNode runs all of its calls again when one of them pauses. "
            "Add gate.tool_node(tools) to the graph in its place.",
        )


def _ignored(request: ToolCallRequest) -> list[str]:
    """LangChain drops what a model class does not name. With a JSON schema it passes all on."""
    tool = request.tool
    if tool is None or isinstance(tool.args_schema, dict):
        return []
    if getattr(tool.args_schema, "model_config", {}).get("extra") == "allow":
        return []
    return sorted(request.tool_call["args"].keys() - tool.args.keys())


def _reason(request: ToolCallRequest) -> str:
    """The agent's claim: what the model said as it made the call, and the call."""
    call, state = request.tool_call, request.state
    messages = state.get("messages", ()) if isinstance(state, dict) else ()
    said = next((m.text for m in reversed(messages) if isinstance(m, AIMessage)), "")
    made = f"{call['name']}({json.dumps(call['args'], ensure_ascii=False, default=str)})"
    return visible(f"{said.strip()[:1000]}\n{made}".strip(), keep_newlines=True)
