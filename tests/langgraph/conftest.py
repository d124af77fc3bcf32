import json
import sys
from contextlib import ExitStack

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver

from protem import Client
from protem.langgraph import Gate
from tests.langgraph.agent import MODEL, RULES, Effects, calls, on
from tests.support.api import ok
from tests.support.cast import TRIAGE
from tests.support.stack import Process, environment


class Bench:
    """One thread, named after its task, of an agent whose effects are counted."""

    def __init__(self, server, folder, task, stack):
        self.server, self.folder, self.task, self._stack = server, folder, task, stack
        self.config = on(task)
        self.effects = Effects(folder)
        self.client = stack.enter_context(Client(server.url, server.tokens[TRIAGE]))
        self.saver = stack.enter_context(SqliteSaver.from_conn_string(str(folder / "agent.db")))
        stack.callback(self.effects.hold.unlink, missing_ok=True)
        self.build()

    def build(self, rules=RULES, before=(), after=(), **options):
        self.gate = Gate(self.client, rules, graph=self.task, **options)
        middleware = [*before, self.gate, *after]
        self.agent = create_agent(
            MODEL, self.effects.tools, middleware=middleware, checkpointer=self.saver
        )

    def call(self, *wanted):
        """The requests that the run is paused for."""
        return self.run(calls(*wanted))

    def run(self, given=None):
        pauses = self.agent.invoke(given, self.config).get("__interrupt__", ())
        return [{"id": pause.value["delegation_id"]} for pause in pauses]

    def requests(self):
        return ok(self.server.get(TRIAGE, "/v1/delegations", task=self.task))["items"][::-1]

    def results(self):
        messages = self.agent.get_state(self.config).values["messages"]
        texts = (message.text for message in messages if message.type == "tool")
        return [json.loads(text) if text.startswith("{") else text for text in texts]

    def finished(self):
        state = self.agent.get_state(self.config)
        return not state.next and state.values["messages"][-1].text == "Done."

    def is_one_line(self):
        """Two runs that both went on would have left a fork."""
        parents = [s.parent_config for s in self.agent.get_state_history(self.config)]
        return len({str(parent) for parent in parents}) == len(parents)

    def process(self, job, name=None):
        command = [sys.executable, "-m", "tests.langgraph.agent", self.folder, self.task, job]
        env = environment(url=self.server.url, token=self.server.tokens[TRIAGE])
        process = Process(command, self.folder / f"{name or job}.log", env).start()
        self._stack.callback(process.kill)
        return process


@pytest.fixture
def bench_on(tmp_path, task):
    with ExitStack() as stack:
        yield lambda server: Bench(server, tmp_path, task, stack)


@pytest.fixture
def bench(up, bench_on):
    return bench_on(up)
