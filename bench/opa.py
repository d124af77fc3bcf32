"""OPA, with its decision log on, given the same tokens, grants and calls as Protem."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import httpx2

from bench.workload import ACTION, AGENTS, SERVICE, Call
from bench.wrk import Load, raw_request
from protem.local.ports import is_free, pick_port
from protem.local.tether import Tethered
from tests.support.cast import ETHAN
from tests.support.programs import need
from tests.support.waiting import eventually

_PATH = "/v1/data/authz/allow"


def _data(tokens: dict[str, str], grants: list[dict[str, Any]]) -> dict[str, Any]:
    by_agent: dict[str, Any] = {agent: {} for agent in AGENTS}
    for d in grants:
        not_after = int(datetime.fromisoformat(d["notAfter"]).timestamp() * 1e9)
        grant = {"resource": d["resource"], "subject": ETHAN, "status": d["status"]}
        by_agent[d["actorName"]][d["task"]] = {ACTION: [grant | {"not_after_ns": not_after}]}
    return {
        "tokens": {tokens[agent]: agent for agent in AGENTS},
        "agents": {agent: {"tools": {SERVICE: True}} for agent in AGENTS},
        "grants": by_agent,
    }


def _body(tokens: dict[str, str], call: Call) -> str:
    asked = {"token": tokens[call.actor], "actor": call.actor, "subject": ETHAN, "task": call.task}
    asked |= {"service": SERVICE, "action": ACTION, "resource": call.resource}
    return json.dumps({"input": asked})


@contextmanager
def opa(
    folder: Path, tokens: dict[str, str], grants: list[dict[str, Any]], calls: list[Call]
) -> Iterator[Load]:
    """Its decision log goes to a file, which it does not sync. Its request log is off."""
    port = pick_port(0)
    url = f"http://127.0.0.1:{port}"
    (folder / "data.json").write_text(json.dumps(_data(tokens, grants)))
    command = [need("opa"), "run", "--server", f"--addr=127.0.0.1:{port}", "--skip-version-check"]
    command += ["--log-level=error", "--set=decision_logs.console=true"]
    command += [str(Path(__file__).with_name("peer.rego")), "data.json"]
    log_file = folder / "decisions.log"
    with log_file.open("wb") as log, Tethered(command, cwd=folder, stdout=log, stderr=log):
        eventually(lambda: not is_free(port))
        bodies = [_body(tokens, call) for call in calls]
        with httpx2.Client(base_url=url, trust_env=False) as http:
            verdicts = [http.post(_PATH, content=body).json()["result"] for body in bodies]
        assert verdicts == [call.allowed for call in calls]
        eventually(lambda: log_file.read_bytes().count(b'"decision_id"') == len(calls))
        headers = {"Content-Type": "application/json"}
        yield Load(url, [raw_request(_PATH, headers, body) for body in bodies], folder / "requests")
