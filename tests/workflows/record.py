"""Record today's workflow histories: `python -m tests.workflows.record PREFIX`.

Run it before each release. Earlier recordings stay, since they stand for delegations that an
upgrade may find still waiting.
"""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

from temporalio.client import Client

from tests.notices.receivers import SECRET, web_server
from tests.support.api import ok
from tests.support.cast import DELETE, LOGS, MAYA, SPONSOR2
from tests.support.stack import Up
from tests.support.waiting import eventually

HISTORIES = Path(__file__).parent / "histories"
# Each would name the machine that made the recording.
_LOCAL = {"identity": "recorded", "stackTrace": ""}
_STICKY = "TASK_QUEUE_KIND_STICKY"


def _anonymous(fields):
    if fields.get("kind") == _STICKY:
        fields["name"] = "sticky"
    return {name: _LOCAL.get(name, value) for name, value in fields.items()}


def _workflow(up, d, act):
    async def main():
        return await act((await Client.connect(up.access.temporal)).get_workflow_handle(d["id"]))

    return asyncio.run(main())


def _seen(up, d, status, votes=0):
    """Wait until the workflow has caught up."""

    def caught_up():
        state = _workflow(up, d, lambda workflow: workflow.query("state")) or {}
        return state.get("status") == status and len(state["approvers"]) == votes

    eventually(lambda: not up.sql("SELECT id FROM delegations WHERE behind_since IS NOT NULL"))
    eventually(caught_up)
    return d


def _stories(up):
    """Each story's name and delegation, at the moment to record it."""
    d = _seen(up, up.pending("quorum", **DELETE), "pending")
    yield "waiting", d
    ok(up.approve(d, MAYA))
    _seen(up, d, "pending", 1)
    ok(up.approve(d, SPONSOR2))
    yield "live", _seen(up, d, "approved", 2)
    ok(up.revoke(d))
    yield "revoked", _seen(up, d, "revoked", 2)
    d = _seen(up, up.pending("denied"), "pending")
    ok(up.deny(d))
    yield "denied", _seen(up, d, "denied")
    d = _seen(up, up.grant("cancelled", **LOGS), "approved", 1)
    _workflow(up, d, lambda workflow: workflow.cancel())
    yield "cancelled", _seen(up, d, "revoked", 1)
    yield "expired", _seen(up, up.grant("expired", ttlSeconds=2), "expired", 1)
    yield "unanswered", _seen(up, up.pending("unanswered"), "expired")


def _save(up, name, d):
    history = _workflow(up, d, lambda workflow: workflow.fetch_history())
    recorded = json.loads(history.to_json(), object_hook=_anonymous)
    lines = ",\n".join(json.dumps(event, separators=(",", ":")) for event in recorded["events"])
    (HISTORIES / f"{name}.json").write_text(f'{{"events":[\n{lines}\n]}}\n')


def record(prefix, folder):
    for name in ("quiet", "notices"):
        (folder / name).mkdir()
    with Up(folder / "quiet", pending_seconds=15) as up:
        for name, d in _stories(up):
            _save(up, f"{prefix}-{name}", d)

    with web_server() as web:
        hook = {"webhook": f"http://{web.address}", "secret": SECRET, "people": [MAYA]}
        file = folder / "notices.yaml"
        file.write_text(json.dumps({"version": 1, "channels": {"hook": hook}}))
        with Up(folder / "notices", notices_file=file) as up:
            web.answer = lambda _: 500
            d = _seen(up, up.grant("told"), "approved", 1)
            _save(up, f"{prefix}-notices-live", d)
            ok(up.revoke(d))
            _seen(up, d, "revoked", 1)
            _workflow(up, d, lambda workflow: workflow.signal("refresh"))
            _save(up, f"{prefix}-notices-retrying", _seen(up, d, "revoked", 1))
            del web.answer
            _workflow(up, d, lambda workflow: workflow.result())
            _save(up, f"{prefix}-notices-delivered", d)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(sys.argv[1], Path(folder))
