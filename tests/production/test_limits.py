"""Input past each limit, and crowds of slow clients, against a replica with little to spare."""

import json
import resource
import sys
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import repeat

import pytest

from protem.local.ports import pick_port
from tests.support import wire
from tests.support.api import Api, ok, refusal, verdict
from tests.support.cast import ADMIN, LOGS, MAYA, OTHER, RESTART, RUNBOOK, TRIAGE
from tests.support.programs import need

MIB = 1024 * 1024
SPARE_BYTES = 256 * MIB
CROWD = 3000
# An open request takes about 80 KB.
CROWD_BYTES = CROWD * 128 * 1024
REQUEST = "/v1/delegations/request"
PROXIED = "/proxy/scale_deployment/deployments/web/scale"


@pytest.fixture(scope="module")
def capped(pair):
    """It starts with the usual 1,024 open files, and may then grow by `SPARE_BYTES` only."""
    port = pick_port(0)
    command = [need("prlimit"), "--nofile=1024:", sys.executable, "-m", "protem", "serve"]
    process = pair.process("capped", command, port, public_url=pair.url)
    process.env["PROTEM_PORT"] = str(port)
    process.start()
    api = Api(process.url, pair.tokens)
    # Threads start on first use, and their stacks count as data.
    api.grant("warm-up")
    assert api.authz("warm-up").status_code == 200
    with open(f"/proc/{process.child.pid}/status") as status:
        used = next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmData"))
    api.cap_at = lambda spare: resource.prlimit(
        process.child.pid, resource.RLIMIT_DATA, (used + spare, resource.RLIM_INFINITY)
    )
    api.cap_at(SPARE_BYTES)
    yield api
    assert api.authz("warm-up").status_code == 200
    assert "MemoryError" not in process.output()
    process.kill()


@pytest.mark.parametrize(
    ("who", "method", "path"),
    [
        (TRIAGE, "POST", REQUEST),
        (MAYA, "POST", "/v1/revoke"),
        (ADMIN, "PUT", "/v1/organisation"),
        (TRIAGE, "POST", PROXIED),
    ],
)
class TestABodyPastItsLimit:
    def test_is_refused_before_it_is_sent(self, capped, task, who, method, path):
        headers = capped.auth(who) | {"X-Palonexus-Task": task, "Content-Length": 10**10}
        with wire.connect(capped) as connection:
            connection.sendall(wire.head(method, path, headers))
            assert wire.answer(connection)[0] == 413

    def test_is_cut_off_if_it_comes_in_chunks(self, capped, task, who, method, path):
        headers = capped.auth(who) | {"X-Palonexus-Task": task, "Transfer-Encoding": "chunked"}
        with wire.connect(capped) as connection:
            connection.sendall(wire.head(method, path, headers))
            assert flood(connection) < SPARE_BYTES
            assert wire.answer(connection)[0] == 413


def flood(connection):
    """How many bytes went before the server hung up. It gives up at four times the spare memory."""
    sent = 0
    with suppress(ConnectionError):
        for chunk in repeat(b"%x\r\n%s\r\n" % (MIB, b" " * MIB), 4 * SPARE_BYTES // MIB):
            connection.sendall(chunk)
            sent += MIB
    return sent


@pytest.mark.parametrize("path", ["/authz", REQUEST, "/signin", "/mcp/tickets-mcp", "/nowhere"])
def test_an_endless_body_without_a_token_is_not_read(capped, path):
    with wire.connect(capped) as connection:
        connection.sendall(wire.head("POST", path, {"Transfer-Encoding": "chunked"}))
        assert flood(connection) < SPARE_BYTES


@pytest.mark.parametrize(
    "headers", [{"X-Big": "x" * 4 * MIB}, {f"X-{n}": "x" for n in range(5000)}], ids=["big", "many"]
)
def test_a_head_past_its_limit_is_refused(capped, headers):
    with wire.connect(capped) as connection:
        with suppress(ConnectionError):
            connection.sendall(wire.head("GET", "/authz", headers))
        assert wire.answer(connection)[0] == 431


def test_names_and_resources_in_headers_have_their_limits(capped, task):
    resource_of = "deployments-api:/".ljust
    assert verdict(capped.authz("t" * 256)) == (401, "no_delegation")
    assert capped.authz("t" * 257).status_code == 431
    assert verdict(capped.authz(task, resource=resource_of(2048, "r"))) == (401, "no_delegation")
    assert capped.authz(task, resource=resource_of(2049, "r")).status_code == 431


@pytest.mark.parametrize(
    ("field", "start", "limit"),
    [("reason", "", 2000), ("resource", "deployments-api:/", 2048), ("idempotencyKey", "", 256)],
)
def test_a_field_may_reach_its_limit_and_not_pass_it(capped, task, field, start, limit):
    assert refusal(capped.request(task, **{field: start.ljust(limit + 1, "x")})) == (
        422,
        "too_long",
    )
    ok(capped.revoke(capped.pending(task, **{field: start.ljust(limit, "x")})))


def test_arguments_may_be_32_levels_deep(capped, task):
    def nested(depth):
        body = json.dumps({"actorName": TRIAGE, "task": task, "reason": "r", **RESTART})
        arguments = '{"a":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"
        return capped.send(
            TRIAGE, "POST", REQUEST, content=f'{body[:-1]},"arguments":{arguments}}}'
        )

    ok(capped.revoke(ok(nested(32), 201)))
    assert nested(33).status_code == 422
    assert nested(30_000).status_code in (400, 422)


def test_an_agent_may_have_50_requests_pending(capped, task):
    for number in range(50):
        capped.pending(task, OTHER, **RUNBOOK | {"resource": f"runbooks-api:/runbooks/{number}"})
    one_more = capped.request(task, OTHER, **RUNBOOK)
    assert refusal(one_more) == (429, "too_many_pending")
    assert int(one_more.headers["retry-after"]) > 0
    assert ok(capped.post(OTHER, "/v1/revocation/cascade", task=task))["revoked"] == 50


def test_a_token_over_its_rate_is_refused_and_others_are_not(pair, task):
    limited = pair.replica(rate_limit=1)
    answers = [limited.authz(task, **LOGS) for _ in range(50)]
    statuses = Counter(answer.status_code for answer in answers)
    assert statuses.keys() == {200, 429}
    assert all("retry-after" in a.headers for a in answers if a.status_code == 429)
    assert len(pair.ledger(task=task)) == statuses[200]
    ok(limited.get(MAYA, "/v1/whoami"))
    limited.process.kill()


@pytest.mark.parametrize("kind", ["idle", "half a head", "half a body", "long poll"])
def test_thousands_of_slow_clients_do_not_starve_authz(capped, task, kind):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    capped.cap_at(CROWD_BYTES)
    d = capped.pending(task)
    opening = {
        "idle": b"",
        "half a head": b"GET /authz HTTP/1.1\r\nX-Slow: ",
        "half a body": wire.head("POST", "/v1/revoke", capped.auth(MAYA) | {"Content-Length": 99}),
        "long poll": wire.head("GET", f"/v1/delegations/{d['id']}?wait=60", capped.auth(MAYA)),
    }[kind]
    with ExitStack() as crowd:
        for _ in range(CROWD):
            crowd.enter_context(wire.connect(capped)).sendall(opening)
        # On a new connection, and sooner than the crowd's 30 s could have freed a place for it.
        with wire.connect(capped) as connection:
            connection.settimeout(25)
            connection.sendall(wire.head("GET", "/authz", capped.authz_headers(task, **LOGS)))
            assert wire.answer(connection)[0] == 200
    ok(capped.revoke(d, TRIAGE))
