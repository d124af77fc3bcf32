"""From an approval being sent to the paused tool's first line: `python -m bench.approval`.

A real `protem up`, a `create_agent` graph on a SQLite checkpointer, and a `Resumer`. The model
is scripted, and is not called in the part that is timed.
"""

import argparse
import math
import statistics
import tempfile
import time
from pathlib import Path
from queue import Queue

from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver

from protem import Client
from protem.langgraph import Gate, Resumer
from protem.sample.scripted_model import ScriptedModel
from tests.support.cast import MAYA, TRIAGE
from tests.support.stack import Up

TARGET_MS = 100
WARM_UP = 5
# No person approves sooner, and by then the agent is idle.
THINK_SECONDS = 0.2


def measure(folder: Path, rounds: int) -> list[float]:
    started: list[float] = []

    def restart(name: str) -> str:
        """Restart a deployment."""
        started.append(time.perf_counter())
        return "Restarted."

    rules = {"restart": ("deployment:restart", "deployments-api:/deployments/{name}")}
    with (
        Up(folder) as up,
        Client(up.url, up.tokens[TRIAGE]) as client,
        Client(up.url, up.tokens[MAYA]) as approver,
        SqliteSaver.from_conn_string(str(folder / "agent.db")) as saver,
    ):
        gate, finished, sent = Gate(client, rules), Queue(), []
        model = ScriptedModel.calling("restart", name="web")
        agent = create_agent(model, [restart], middleware=[gate], checkpointer=saver)
        with Resumer(agent, gate, on_result=finished.put):
            for n in range(WARM_UP + rounds):
                config = {"configurable": {"thread_id": f"INC-{n}"}}
                [pause] = agent.invoke({"messages": "Restart web."}, config)["__interrupt__"]
                time.sleep(THINK_SECONDS)
                sent.append(time.perf_counter())
                approver.approve(pause.value["delegation_id"])
                finished.get(timeout=60)
    return [(ran - at) * 1000 for at, ran in zip(sent, started, strict=True)][WARM_UP:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        times = sorted(measure(Path(folder), rounds))
    median, p99 = statistics.median(times), times[math.ceil(0.99 * rounds) - 1]
    print(f"approval -> tool running, {rounds} rounds: median {median:.1f} ms, p99 {p99:.1f} ms")
    print(f"target, a median under {TARGET_MS} ms: {'met' if median < TARGET_MS else 'missed'}")


if __name__ == "__main__":
    main()
