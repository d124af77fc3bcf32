"""The agent that the README shows, and the examples in the docs."""

import subprocess
import sys

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from tests.langgraph.agent import MODEL, calls
from tests.support import snippets
from tests.support.cast import TRIAGE
from tests.support.stack import environment

EXAMPLE = snippets.ROOT / "examples" / "gated_agent.py"


def test_the_readme_shows_the_example_whole():
    assert snippets.blocks("README.md") == [EXAMPLE.read_text()]


@pytest.mark.parametrize(("verb", "ending"), [("approve", "Restarted web."), ("deny", '"denied"')])
def test_the_example_waits_for_the_command_line_and_then_finishes(up, tmp_path, verb, ending):
    env = environment(url=up.url, token=up.tokens[TRIAGE])
    # A denial has a cooldown, which must not reach the next test that runs the example.
    code = EXAMPLE.read_text().replace("INC-1", f"INC-{verb}")
    options = {"env": env, "cwd": tmp_path, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **options) as agent:
        try:
            id = agent.stdout.readline().strip().rpartition("/approvals/")[2]
            decided = up.cli(verb, id, "--as", "maya.chen")
            assert decided.returncode == 0, decided.stderr
            assert ending in agent.communicate(timeout=120)[0]
        finally:
            agent.kill()
    assert agent.returncode == 0


def test_the_examples_in_the_docs_build_graphs_that_pause(bench, up, monkeypatch):
    monkeypatch.setenv("PROTEM_URL", up.url)
    monkeypatch.setenv("PROTEM_TOKEN", up.tokens[TRIAGE])
    restart = bench.effects.tools[0]
    names = snippets.run("docs/agents.md", model=MODEL, restart=restart, saver=InMemorySaver())
    for graph in ("agent", "graph"):
        config = {"configurable": {"thread_id": f"{bench.task}-{graph}"}}
        assert names[graph].invoke(calls("restart web"), config)["__interrupt__"]
    assert bench.effects() == []
