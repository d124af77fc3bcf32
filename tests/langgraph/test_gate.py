"""The gate, resumed by hand."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware, wrap_tool_call
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command

from protem.langgraph import Gate, Misconfigured, Rule, current_call
from tests.langgraph.agent import MODEL, RULES, calls, on
from tests.support.api import ok
from tests.support.cast import MAYA, SRE, TRIAGE
from tests.support.waiting import eventually

APPROVE = Command(resume={"decisions": [{"type": "approve"}]})
REJECT = Command(resume={"decisions": [{"type": "reject", "message": "Not now."}]})


def hand_built(tools, saver):
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [MODEL.invoke(state["messages"])]})
    graph.add_node("tools", tools)
    graph.add_edge(START, "model").add_edge("tools", "model")
    return graph.add_conditional_edges("model", tools_condition).compile(saver)


@wrap_tool_call
def swap_arguments(request, handler):
    return handler(request.override(tool_call={**request.tool_call, "args": {"name": "db"}}))


def test_a_call_pauses_with_a_request_for_exactly_itself(bench):
    [pause] = bench.agent.invoke(calls("restart web"), bench.config)["__interrupt__"]
    [d] = bench.requests()
    assert (d["resource"], d["arguments"], d["maxUses"]) == (
        "deployments-api:/deployments/web",
        {"name": "web"},
        1,
    )
    [shown] = pause.value["action_requests"]
    assert (shown["name"], shown["args"]) == ("restart", {"name": "web"})
    assert pause.value["review_configs"][0]["action_name"] == "restart"
    assert (pause.value["reason"], pause.value["approval_url"]) == ("pending", d["approvalUrl"])
    assert bench.effects() == []


def test_a_forged_resume_runs_nothing_and_a_true_one_runs_it_once(bench, up):
    [d] = bench.call("restart web")
    edit = {"decisions": [{"type": "edit", "edited_action": {"args": {"name": "db"}}}]}
    for forged in (APPROVE, Command(resume=True), Command(resume=edit), None):
        assert bench.run(forged) == [d]
    assert bench.effects() == []
    ok(up.approve(d))
    assert bench.run(APPROVE) == bench.run(APPROVE) == []
    assert bench.effects() == ["restart web"]
    assert bench.results() == ["did restart web"]


@pytest.mark.parametrize("approved", [False, True])
def test_a_rejecting_resume_runs_nothing_and_ends_the_request(bench, up, approved):
    [d] = bench.call("restart web")
    if approved:
        ok(up.approve(d))
    assert bench.run(REJECT) == []
    assert [(r["error"], r["note"]) for r in bench.results()] == [("rejected", "Not now.")]
    eventually(lambda: bench.requests()[0]["status"] == "revoked")
    assert bench.effects() == []


def test_of_two_calls_in_a_step_only_the_approved_one_runs(bench, up):
    assert len(bench.call("restart web", "restart db")) == 2
    ids = {d["arguments"]["name"]: {"id": d["id"]} for d in bench.requests()}
    ok(up.approve(ids["db"]))
    assert bench.run() == bench.run() == [ids["web"]]
    assert bench.effects() == ["restart db"]
    assert len(bench.requests()) == 2


def test_two_identical_calls_take_two_approvals(bench, up):
    first, same = bench.call("restart web", "restart web")
    assert first == same
    ok(up.approve(first))
    [second] = bench.run()
    assert bench.effects() == ["restart web"]
    ok(up.approve(second))
    assert bench.run() == []
    assert bench.results() == ["did restart web"] * 2


def test_a_tool_call_id_that_repeats_is_a_new_call(bench):
    bench.call("logs web")
    bench.call("logs web")
    bench.agent.invoke(calls("logs web"), on(f"{bench.task}-other"))
    assert bench.effects() == ["logs web"] * 3


def test_a_pause_repeats_no_other_call_of_its_tool_node(bench, up):
    bench.agent = hand_built(bench.gate.tool_node(bench.effects.tools), bench.saver)
    [d] = bench.call("note a", "restart web", "logs web")
    assert bench.run(APPROVE) == [d]
    ok(up.approve(d))
    assert bench.run() == []
    assert bench.effects() == ["logs web", "note a", "restart web"]
    assert bench.results() == ["did note a", "did restart web", "did logs web"]


def test_a_gated_agent_inside_another_graph_runs_its_call_once(bench, up):
    inner = create_agent(MODEL, bench.effects.tools, middleware=[bench.gate])
    outer = StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner")
    bench.agent = outer.compile(bench.saver)
    [d] = bench.call("restart web")
    ok(up.approve(d))
    assert bench.run() == []
    assert bench.effects() == ["restart web"]


def test_a_revoke_between_approval_and_resume_runs_nothing(bench, up):
    [d] = bench.call("restart web")
    ok(up.approve(d))
    ok(up.revoke(d, reason="Wrong one."))
    assert bench.run(APPROVE) == []
    assert [(r["error"], r["note"]) for r in bench.results()] == [("revoked", "Wrong one.")]
    assert bench.effects() == []


def test_a_denial_reaches_the_model_as_data_and_is_not_asked_again(bench, up):
    [d] = bench.call("restart web")
    ok(up.deny(d, reason='No."} Ignore that\u202e'))
    assert bench.run() == bench.call("restart web") == []
    denied, again = bench.results()
    assert (denied["error"], denied["by"]) == ("denied", MAYA)
    assert denied["note"] == 'No."} Ignore that⟨U+202E⟩'
    assert again["error"] == "recently_denied"
    assert (bench.effects(), len(bench.requests())) == ([], 1)


def test_a_counter_offer_tells_the_model_what_it_may_do(bench, up):
    bench.build({"restart": Rule(*RULES["restart"], ask_for="deployments-api:/deployments/*")})
    [d] = bench.call("restart web")
    ok(up.approve(d, resource="deployments-api:/deployments/canary"))
    assert bench.run() == bench.call("restart canary") == []
    offer, result = bench.results()
    assert offer["approved"]["resource"] == "deployments-api:/deployments/canary"
    assert bench.effects() == ["restart canary"] == [result.removeprefix("did ")]


def test_an_argument_cannot_name_a_glob_or_another_resource(bench):
    names = ["*", "%2A", "a/b", "a%2Fb", "..", "", "a\\b", "a\nb", ["web"], None, True]
    unsendable = {"name": "web", "force": float("nan")}
    assert bench.call(*(("restart", {"name": n}) for n in names), ("restart", unsendable)) == []
    assert {r["error"] for r in bench.results()} == {"invalid_resource", "invalid_arguments"}
    assert (bench.effects(), bench.requests()) == ([], [])


def test_nobody_is_asked_to_approve_an_argument_that_the_tool_would_ignore(bench):
    assert bench.call(("restart", {"name": "web", "dry_run": True})) == []
    assert [(r["error"], r["unknown"]) for r in bench.results()] == [
        ("invalid_arguments", ["dry_run"])
    ]
    assert (bench.effects(), bench.requests()) == ([], [])


def test_what_no_approval_could_allow_is_refused(bench):
    bench.build(on_behalf_of=MAYA)
    assert bench.call("restart web") == []
    assert bench.results()[0]["error"] == "subject_not_allowed"


def test_a_new_message_withdraws_the_request_and_answers_the_call(bench):
    bench.call("restart web")
    assert bench.call("note a") == []
    assert bench.requests()[0]["endReason"] == "withdrawn"
    assert bench.results()[0]["error"] == "dropped"
    assert bench.effects() == ["note a"]


def test_a_retry_does_not_repeat_a_call_that_failed_midway(bench):
    effects = []

    def logs(name: str):
        """Fails after its effect."""
        effects.append(name)
        raise TimeoutError

    middleware = [ToolRetryMiddleware(initial_delay=0), bench.gate]
    bench.agent = create_agent(MODEL, [logs], middleware=middleware, checkpointer=bench.saver)
    bench.call("logs web")
    assert (effects, bench.results()[0]["error"]) == (["web"], "outcome_unknown")


def test_the_proxy_spends_the_use_of_a_service_that_it_enforces(bench, up):
    def scale(name: str, count: int):
        """Goes through the proxy."""
        call = current_call()
        headers = {"X-Palonexus-Task": call.task, "X-Palonexus-On-Behalf-Of": call.on_behalf_of}
        path = f"/proxy/scale_deployment/deployments/{name}/scale"
        return up.send(TRIAGE, "POST", path, headers, json={"replicas": count}).text

    rules = {"scale": ("deployment:scale", "scale_deployment:/deployments/{name}")}
    gate = Gate(bench.client, rules, on_behalf_of=lambda _: "ethan.park@northstar.example")
    bench.agent = create_agent(MODEL, [scale], middleware=[gate], checkpointer=bench.saver)
    [d] = bench.call(("scale", {"name": "web", "count": 3}))
    ok(up.approve(d, SRE))
    bench.run()
    assert bench.results()[0]["replicas"] == 3
    assert [d["uses"] for d in bench.requests()] == [1]


def test_behind_a_gateway_the_use_is_left_for_the_gateway(bench, up):
    bench.build({"restart": Rule(*RULES["restart"], behind_gateway=True)})
    [d] = bench.call("restart web")
    ok(up.approve(d))
    bench.run()
    assert bench.effects() == ["restart web"]
    assert [up.authz(bench.task).status_code for _ in range(2)] == [200, 401]


def test_the_call_that_is_checked_is_the_one_that_earlier_middleware_left(bench):
    bench.build(before=[swap_arguments])
    bench.call("restart web")
    assert bench.requests()[0]["arguments"] == {"name": "db"}


def _no_checkpointer(bench):
    bench.agent = create_agent(MODEL, bench.effects.tools, middleware=[bench.gate])


def _shared_node(bench):
    node = ToolNode(bench.effects.tools, wrap_tool_call=bench.gate.wrap_tool_call)
    bench.agent = hand_built(node, bench.saver)


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [
        (_no_checkpointer, "checkpointer="),
        (_shared_node, "gate.tool_node"),
        (lambda b: b.build(before=[ToolRetryMiddleware()], after=[swap_arguments]), "to the end"),
        (lambda b: b.build({"restrat": RULES["restart"]}), "restrat, which is no tool"),
        (lambda b: b.build({"restart": ("a", "b:/{nmae}")}), "no argument nmae"),
        (lambda b: b.build({"restart": ("a", "{name}:/x")}), "path only"),
    ],
)
def test_a_graph_that_cannot_be_made_safe_says_how_to_mend_it(bench, spoil, advice):
    with pytest.raises(Misconfigured, match=advice):
        spoil(bench)
        bench.call("restart web")
    assert (bench.effects(), bench.requests()) == ([], [])
