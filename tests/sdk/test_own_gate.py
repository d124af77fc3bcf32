"""`ResourceGate` on a user's own FastAPI service."""

from typing import Annotated

import httpx2
import pytest
from fastapi import Depends, FastAPI, Form, Request

from protem import Admission, AsyncClient, ProofAuth, ResourceGate, resource
from protem.local.ports import pick_port
from tests.sdk.support import GATE, PATH, Holder, refused
from tests.support.api import ok

SERVICE = "http://service.test"


@pytest.fixture
def can_post(up):
    file = up.organisation()
    routes = file["services"]["runbooks-api"]["actions"]["runbook:read"]["routes"]
    routes += [{"method": "POST", "path": f"/runbooks/{{name}}{end}"} for end in ("", "/form")]
    ok(up.apply(file))


def service(url, token):
    gate = ResourceGate("runbooks-api", AsyncClient(url, token), max_body_bytes=1000)
    app = FastAPI()

    async def by_title(request: Request, title: str):
        named = resource("runbooks-api", "runbooks", title)
        return await gate.admit(request, action="runbooks:read", resource=named)

    @app.get("/search")
    async def search(call: Annotated[Admission, Depends(by_title)]):
        return [call.action, call.resource]

    @app.post("/runbooks/{name}/form", dependencies=[Depends(gate)])
    async def form(note: Annotated[str, Form()]):
        return note

    @app.api_route("/{path:path}", methods=["GET", "POST"], dependencies=[Depends(gate)])
    async def echo(request: Request):
        return (await request.body()).decode()

    return app


def calling(app, holder, mount=""):
    return httpx2.AsyncClient(
        transport=httpx2.ASGITransport(app),
        base_url=SERVICE + mount,
        auth=ProofAuth("runbooks-api", SERVICE + mount, **holder.proving),
    )


async def test_a_grant_fits_only_the_query_and_body_that_were_approved(up, task, can_post):
    note = "&steps=300&"
    holder = Holder(up, task, arguments={"steps": 3, "note": note, "$query": "dry=1"})
    http, path = calling(service(up.url, up.tokens[GATE]), holder), f"{PATH}?dry=1"
    approved = {"note": note, "steps": 3}
    sent = await http.post(path, json=approved)
    assert ok(sent) == sent.request.content.decode()

    as_a_form = {"Content-Type": "application/x-www-form-urlencoded"}
    for other in (
        await http.post(path, json={**approved, "steps": 300}),
        await http.post(PATH, json=approved),
        await http.post(path, json=approved, headers=as_a_form),
        await http.post(path, json=approved, headers={"Content-Encoding": "gzip"}),
    ):
        assert refused(other) == (401, "arguments_differ")
    assert holder.uses == 1


async def test_a_body_past_the_limit_is_refused_unspent(up, task, can_post):
    holder = Holder(up, task)
    http = calling(service(up.url, up.tokens[GATE]), holder)
    assert refused(await http.post(PATH, content=b"x" * 1001)) == (413, "too_large")
    assert ok(await http.post(PATH, content=b"x" * 1000)) == "x" * 1000
    assert holder.uses == 1


async def test_a_form_parameter_fails_closed_and_says_what_to_do(up, task, can_post):
    http = calling(service(up.url, up.tokens[GATE]), Holder(up, task))
    with pytest.raises(RuntimeError, match=r"request\.form\(\)"):
        await http.post(f"{PATH}/form", data={"note": "x"})


async def test_a_service_may_name_the_action_and_resource(up, task):
    http = calling(service(up.url, up.tokens[GATE]), holder := Holder(up, task))
    found = await http.get("/search?title=db-failover")
    assert ok(found) == ["runbook:read", holder.grant["resource"]]
    assert refused(await http.get("/search?title=cache-flush")) == (403, "wrong_resource")


async def test_the_path_that_is_checked_is_the_one_routed_below_the_mount(up, task):
    outer = FastAPI()
    outer.mount("/team/api", service(up.url, up.tokens[GATE]))
    http = calling(outer, Holder(up, task), "/team/api")
    ok(await http.get(PATH))
    assert refused(await http.get("/keys")) == (403, "unknown_action")
    assert refused(await http.get("/runbooks%2Fdb-failover")) == (403, "invalid_resource")
    smuggled = await http.get(f"{SERVICE}/team/api%2Fkeys{PATH}", headers=Holder(up, task).answer())
    assert refused(smuggled) == (403, "invalid_resource")


@pytest.mark.parametrize(
    ("cause", "token"),
    [("unreachable", GATE), ("unauthenticated", None), ("not_the_service", "service:logs-api")],
)
async def test_without_a_decision_the_gate_denies_and_logs_why(up, task, caplog, cause, token):
    url = f"http://127.0.0.1:{pick_port(0)}" if cause == "unreachable" else up.url
    http = calling(service(url, up.tokens.get(token, "unknown")), Holder(up, task))
    response = await http.get(PATH)
    assert refused(response) == (503, "gate_unavailable")
    assert cause in caplog.text
    assert url not in response.text
