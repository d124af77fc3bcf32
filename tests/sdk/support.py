"""The sample's agent at a gate, and small servers to stand on the other side."""

import asyncio
import socket
import threading
from contextlib import contextmanager

import httpx2

from protem import Client, SigningKey, sample
from protem.credentials.challenge import nonce_in
from protem.credentials.presentation import BoundRequest, ExecutionState, sign_proof
from protem.listening import listening
from protem.local.initialise import sample_url_of
from protem.local.ports import pick_port
from protem.sample.runbook_tool import RunbookContext
from tests.support.cast import RUNBOOK, TRIAGE
from tests.support.waiting import eventually

GATE = "service:runbooks-api"
PATH = "/runbooks/db-failover"


def client(stack, who=TRIAGE):
    return Client(stack.url, stack.tokens[who])


def runbooks_url(stack):
    return f"{sample_url_of(stack.data_dir)}/runbooks-api"


def key_of(stack, agent=TRIAGE):
    return SigningKey.load(sample.agent_key_file(stack.data_dir, agent))


def exec_state(task, **changes):
    state = {"active_ticket_id": task, "scope_in_use": "runbook:read", "task": task}
    return {**state, "ticketSource": "incy", **changes}


class Holder:
    """`triage-agent` with a grant, who can answer a challenge step by step, rightly or not."""

    def __init__(self, stack, task, **terms):
        self.stack, self.task = stack, task
        self.grant = stack.grant(task, **{**RUNBOOK, **terms})
        with client(stack) as agent:
            self.vc = agent.credential(self.grant["id"])
        self.key = key_of(stack)
        self.url = runbooks_url(stack)
        self.context = RunbookContext(self.key, {self.grant["resource"]: self.vc}, exec_state(task))
        self.proving = {"identity": self.key, "credential": self.vc, "exec_state": exec_state(task)}

    def get(self, path=PATH, headers=None):
        return self.stack.http.get(self.url + path, headers=headers)

    def answer(self, path=PATH, *, vc=None, key=None, audience="runbooks-api", nonce=None, **state):
        vc = vc or self.vc
        proof = sign_proof(
            key or self.key,
            vc,
            nonce=nonce or nonce_in(self.get().headers["www-authenticate"]),
            audience=audience,
            request=BoundRequest.of("GET", httpx2.URL(path).path),
            state=ExecutionState.from_mapping(exec_state(self.task) | state),
        )
        return {"Agent-Credential": vc, "Agent-Proof": proof}

    def read(self, path=PATH, **faults):
        return self.get(path, self.answer(path, **faults))

    @property
    def uses(self):
        return self.stack.show(self.grant)["uses"]


def refused(response):
    return response.status_code, response.json()["detail"]["code"]


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(app):
    """An ASGI application on a loopback port. Gives its URL."""
    port, stop = pick_port(0), threading.Event()

    async def serve():
        async with listening(app, "127.0.0.1", port):
            await asyncio.to_thread(stop.wait)

    thread = threading.Thread(target=asyncio.run, args=[serve()])
    thread.start()
    try:
        eventually(lambda: _listens(port))
        yield f"http://127.0.0.1:{port}"
    finally:
        stop.set()
        thread.join()
