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
results = Queue()
with SqliteSaver.from_conn_string("agent.db") as saver:
    agent = create_agent(model, [restart], middleware=[gate], checkpointer=saver)
    with Resumer(agent, gate, on_result=results.put):
        state = agent.invoke({"messages": "Restart web."}, {"configurable": {"thread_id": "INC-1"}})
        while pauses := state.get("__interrupt__"):
            print("Approve or deny at", pauses[0].value["approval_url"], flush=True)
            state = results.get().output
        print(state["messages"][-1].text)
