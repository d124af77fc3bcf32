"""The agent under test. As a program, it is one of several processes that share a folder."""

import json
import sys
import threading
import time
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from protem import Client
from protem.langgraph import AlreadyResumed, Gate, Resumer
from protem.sample.scripted_model import ScriptedModel

RULES = {
    "restart": ("deployment:restart", "deployments-api:/deployments/{name}"),
    "logs": ("logs:read", "logs-api:/logs/{name}"),
}


def _obey(messages):
    """Makes the calls that the user lists, with ids that repeat as some models' do."""
    if not isinstance(messages[-1], HumanMessage):
        return AIMessage("Done.")
    calls = enumerate(json.loads(messages[-1].text))
    return AIMessage("", tool_calls=[{"name": t, "args": a, "id": f"c{n}"} for n, (t, a) in calls])


MODEL = ScriptedModel(script=_obey)


def calls(*wanted):
    """Each is "tool name", or a tool and its arguments."""
    pairs = [(w.split()[0], {"name": w.split()[1]}) if isinstance(w, str) else w for w in wanted]
    return {"messages": [HumanMessage(json.dumps(pairs))]}


def on(thread):
    return {"configurable": {"thread_id": thread}}


class Effects:
    """Tools that write down each run. While the file `hold` exists, they do not return."""

    def __init__(self, folder):
        self.file, self.hold = folder / "effects", folder / "hold"

    def __call__(self):
        return sorted(self.file.read_text().splitlines()) if self.file.exists() else []

    def _do(self, effect):
        with self.file.open("a") as file:
            file.write(f"{effect}\n")
        while self.hold.exists():
            time.sleep(0.02)
        return f"did {effect}"

    @property
    def tools(self):
        def restart(name: str, force: bool = False):
            """Needs approval."""
            return self._do(f"restart {name}")

        def logs(name: str):
            """Gated, and needs no approval."""
            return self._do(f"logs {name}")

        def note(name: str):
            """Not gated."""
            return self._do(f"note {name}")

        return [restart, logs, note]


def main(folder, thread, job):
    gate = Gate(Client(), RULES, graph=thread, lease_seconds=3)
    with SqliteSaver.from_conn_string(str(folder / "agent.db")) as saver:
        agent = create_agent(MODEL, Effects(folder).tools, middleware=[gate], checkpointer=saver)
        if job == "resume-by-hand":
            print("ready", flush=True)
            try:
                agent.invoke(Command(resume=True), on(thread))
            except AlreadyResumed:
                print("gave way")
            return
        with Resumer(agent, gate, on_result=lambda _: print("resumed", flush=True)):
            if job == "start":
                agent.invoke(calls("restart web"), on(thread))
            print("ready", flush=True)
            threading.Event().wait()


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
