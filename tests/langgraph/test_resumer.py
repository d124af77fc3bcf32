"""Threads that continue by themselves, in one process and across several."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from queue import Queue

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.prebuilt import ToolRuntime

from protem.langgraph import Gate, Resumer, Undecided
from tests.langgraph.agent import MODEL, RULES, calls, on
from tests.langgraph.test_gate import hand_built
from tests.support.api import ok
from tests.support.stack import Up
from tests.support.waiting import eventually


def ready(*processes):
    for process in processes:
        eventually(lambda p=process: "ready" in p.output() or not p.child.running, 120)
        assert process.child.running, process.output()
    return processes


def test_an_approval_continues_the_thread(api, bench_on):
    bench, results = bench_on(api), Queue()
    with Resumer(bench.agent, bench.gate, on_result=results.put):
        first, second = bench.call("restart web", "restart db")
        ok(api.approve(second))
        assert len(results.get(timeout=60).output["__interrupt__"]) == 1
        ok(api.deny(first))
        assert results.get(timeout=60).output["messages"][-1].text == "Done."
    assert len(bench.effects()) == 1
    eventually(lambda: not api.sql(f"SELECT 1 FROM paused_calls WHERE thread = '{bench.task}'"))


@pytest.mark.parametrize("by_hand", [False, True])
async def test_an_async_graph_continues_on_its_own_loop(bench, up, by_hand):
    results = Queue()
    async with AsyncSqliteSaver.from_conn_string(str(bench.folder / "agent.db")) as saver:
        tools = bench.effects.tools
        agent = create_agent(MODEL, tools, middleware=[bench.gate], checkpointer=saver)
        agent = hand_built(bench.gate.tool_node(tools), saver) if by_hand else agent
        async with Resumer(agent, bench.gate, on_result=results.put):
            await agent.ainvoke(calls("restart web", "note a"), bench.config)
            ok(up.approve(bench.requests()[0]))
            ended = await asyncio.to_thread(results.get, timeout=60)
    assert ended.output["messages"][-1].text == "Done."
    assert bench.effects() == ["note a", "restart web"]


async def test_the_gate_leaves_the_loops_threads_to_a_checkpointer_that_needs_them(bench):
    class InThreads(InMemorySaver):
        async def aget_tuple(self, config):
            return await asyncio.to_thread(self.get_tuple, config)

    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
    bench.saver = InThreads()
    bench.build()
    await bench.agent.ainvoke(calls("logs a", "logs b", "logs c"), bench.config)
    assert bench.effects() == ["logs a", "logs b", "logs c"]


def test_a_thread_that_cannot_be_read_holds_up_no_other(bench, up):
    class Damaged(InMemorySaver):
        thread = None

        def get_tuple(self, config):
            if config["configurable"]["thread_id"] == self.thread:
                raise ValueError("damaged")
            return super().get_tuple(config)

    bench.saver = Damaged()
    bench.build()
    ok(up.approve(bench.call("restart web")[0]))
    newer = f"{bench.task}-newer"
    [pause] = bench.agent.invoke(calls("restart db"), on(newer))["__interrupt__"]
    ok(up.approve({"id": pause.value["delegation_id"]}))
    eventually(
        lambda: len(ok(up.get("triage-agent", "/v1/threads/due", graph=bench.task))["items"]) == 2
    )
    bench.saver.thread = newer
    with Resumer(bench.agent, bench.gate):
        eventually(bench.finished)
    assert bench.effects() == ["restart web"]


def test_a_decision_that_comes_before_the_pause_is_saved_is_not_missed(bench, up):
    class SlowToSave(InMemorySaver):
        def put_writes(self, config, writes, *more, **named):
            if writes[0][0] == "__interrupt__":
                ok(up.approve(bench.requests()[0]))
            super().put_writes(config, writes, *more, **named)

    bench.saver = SlowToSave()
    bench.build()
    with Resumer(bench.agent, bench.gate):
        bench.call("restart web")
        eventually(bench.finished)
    assert bench.effects() == ["restart web"]
    assert bench.is_one_line()


def test_a_thread_is_not_resumed_while_another_call_of_its_step_runs(bench, up):
    bench.effects.hold.touch()
    with Resumer(bench.agent, bench.gate), ThreadPoolExecutor() as pool:
        pool.submit(bench.call, "note a", "restart web")
        ok(up.approve(eventually(bench.requests)[0]))
        due = up.get("triage-agent", "/v1/threads/due", graph=bench.task, wait=0.5)
        bench.effects.hold.unlink()
        eventually(bench.finished)
    assert ok(due)["items"] == []
    assert bench.effects() == ["note a", "restart web"]


def test_a_thread_of_another_checkpointer_is_left_alone(bench, up):
    [d] = bench.call("restart web")
    ok(up.approve(d))
    looked = threading.Event()

    class Elsewhere(InMemorySaver):
        def get_tuple(self, config):
            looked.set()

    stranger = create_agent(MODEL, [], checkpointer=Elsewhere())
    with Resumer(stranger, bench.gate):
        assert looked.wait(60)
        with Resumer(bench.agent, bench.gate):
            eventually(bench.finished)
    assert bench.effects() == ["restart web"]


def test_a_resumed_run_has_its_configuration_and_context(bench, up):
    def restart(name: str, runtime: ToolRuntime[str]):
        """Reports what it was given."""
        return f"{runtime.config['configurable']['source_region']} {runtime.context}"

    bench.agent = create_agent(MODEL, [restart], middleware=[bench.gate], checkpointer=bench.saver)
    bench.config["configurable"]["source_region"] = "eu"
    with Resumer(bench.agent, bench.gate, context=lambda thread: thread):
        ok(up.approve(bench.call("restart web")[0]))
        eventually(bench.finished)
    assert bench.results() == [f"eu {bench.task}"]


def test_a_subagent_with_a_gate_of_its_own_is_resumed_with_its_supervisor(bench, up):
    inner_gate = Gate(bench.client, RULES, graph=bench.task)
    inner = create_agent(MODEL, bench.effects.tools, middleware=[inner_gate])

    def delegate(name: str):
        """Hands the work to the subagent."""
        return inner.invoke(calls(f"restart {name}"))["messages"][-2].text

    gate = Gate(bench.client, {}, graph=bench.task)
    bench.agent = create_agent(MODEL, [delegate], middleware=[gate], checkpointer=bench.saver)
    with Resumer(bench.agent, gate):
        ok(up.approve(bench.call("delegate web")[0]))
        eventually(bench.finished)
    assert (bench.results(), bench.effects()) == (["did restart web"], ["restart web"])


def test_kill_9_while_paused_loses_nothing_and_one_of_two_processes_resumes(bench, up):
    [first] = ready(bench.process("start"))
    first.kill()
    ok(up.approve(bench.requests()[0]))
    others = ready(bench.process("resume", "a"), bench.process("resume", "b"))
    eventually(lambda: any("resumed" in process.output() for process in others))
    assert bench.results() == ["did restart web"]
    assert bench.effects() == ["restart web"]
    assert bench.is_one_line()


def test_of_two_processes_resuming_by_hand_the_loser_writes_nothing(bench, up):
    [d] = bench.call("restart web")
    ok(up.approve(d))
    bench.effects.hold.touch()
    both = ready(bench.process("resume-by-hand", "a"), bench.process("resume-by-hand", "b"))
    eventually(bench.effects)
    # For longer than one lease, which the winner must renew.
    assert not ok(up.get("triage-agent", "/v1/threads/due", graph=bench.task, wait=4))["items"]
    assert bench.results() == []
    bench.effects.hold.unlink()
    eventually(lambda: not any(process.child.running for process in both))
    assert sorted(process.output() for process in both) == ["ready\n", "ready\ngave way\n"]
    assert (bench.results(), bench.effects()) == (["did restart web"], ["restart web"])
    assert bench.finished()
    assert bench.is_one_line()


@pytest.mark.parametrize("fate", ["kill", "freeze"])
def test_a_call_whose_process_is_lost_is_reported_unknown_and_not_repeated(bench, up, fate):
    bench.effects.hold.touch()
    [winner] = ready(bench.process("start"))
    ok(up.approve(bench.requests()[0]))
    eventually(bench.effects)
    getattr(winner, fate)()
    bench.effects.hold.unlink()
    with Resumer(bench.agent, bench.gate):
        eventually(bench.finished)
    if fate == "freeze":
        winner.thaw()
        eventually(lambda: "gave way" in winner.output())
    assert [result["error"] for result in bench.results()] == ["outcome_unknown"]
    assert bench.effects() == ["restart web"]
    assert bench.is_one_line()


def test_with_protem_down_nothing_runs_and_the_thread_continues_when_it_is_back(
    tmp_path_factory, bench_on
):
    with Up(tmp_path_factory.mktemp("outage")) as up:
        bench = bench_on(up)
        [d] = bench.call("restart web")
        ok(up.approve(d))
        up.up.kill()
        with pytest.raises(Undecided, match="restart did not run"):
            bench.run()
        assert (bench.effects(), bench.results()) == ([], [])
        with Resumer(bench.agent, bench.gate):
            up.start()
            eventually(bench.finished, 120)
        assert bench.effects() == ["restart web"]


def test_a_request_that_nobody_answers_ends_in_a_message(tmp_path_factory, bench_on):
    with Up(tmp_path_factory.mktemp("timeout"), pending_seconds=1) as up:
        bench = bench_on(up)
        with Resumer(bench.agent, bench.gate):
            bench.call("restart web")
            eventually(bench.finished)
        assert (bench.results()[0]["error"], bench.effects()) == ("unanswered", [])
