from queue import Queue

from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver

from protem import Client
from protem.langgraph import Gate, Resumer
from protem.sample.scripted_model import ScriptedModel


def restart(name: str) -> str:
    """Restart a deployment."""
    return f"Restarted {name}."


model = ScriptedModel.calling("restart", name="web")  # or "anthropic:…", "openai:…"
gate = Gate(Client(), {"restart": ("deployment:restart", "deployments-api:/deployments/{name}")})
thread, resumed = {"configurable": {"thread_id": "INC-1"}}, Queue()
with SqliteSaver.from_conn_string("agent.db") as saver:
    agent = create_agent(model, [restart], middleware=[gate], checkpointer=saver)
    if not agent.get_state(thread).interrupts:  # A pause outlives this process.
        agent.invoke({"messages": "Restart web."}, thread)
    with Resumer(agent, gate, on_result=resumed.put):
        while pauses := agent.get_state(thread).interrupts:
            print("Approve or deny at", pauses[0].value["approval_url"], flush=True)
            resumed.get()
    print(agent.get_state(thread).values["messages"][-1].text)
