"""`protem up`, and the smoke script."""

import asyncio
import os
import signal
import stat
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
from temporalio.client import Client

from protem import sample
from protem.local.initialise import sample_url_of
from protem.local.ports import is_free
from tests.support.api import new_task, ok, verdict
from tests.support.cast import ADMIN
from tests.support.programs import need
from tests.support.stack import PROTEM, Up, environment
from tests.support.waiting import eventually

SMOKE = Path(__file__).parents[2] / "scripts" / "phaseB-smoke.sh"


def ports_of(up):
    urls = (up.url, up.access.temporal_ui, f"//{up.access.temporal}", sample_url_of(up.data_dir))
    return [urlsplit(url).port for url in urls]


def test_kill_9_leaves_no_process_and_a_restart_has_everything(tmp_path):
    with Up(tmp_path, public_url="https://protem.example.com") as up:
        pending, live, tokens = up.pending(new_task()), up.grant(new_task()), dict(up.tokens)
        assert pending["approvalUrl"].startswith("https://protem.example.com/approvals/")
        assert ok(up.http.get("/.well-known/did.json"))["id"] == "did:web:protem.example.com"
        for private in ("access.json", "issuer.jwk", "protem.db"):
            assert stat.S_IMODE((up.data_dir / private).stat().st_mode) == 0o600
        second = up.cli("up", "--sample", "--port", 0)
        assert (second.returncode, "Another `protem up`" in second.stderr) == (1, True)
        busy = up.cli("up", "--data-dir", tmp_path / "other")
        assert (busy.returncode, "port_in_use" in busy.stderr) == (1, True)

        ports = ports_of(up)
        assert not any(map(is_free, ports))
        # That one process, and not its group.
        os.kill(up.up.child.pid, 9)
        eventually(lambda: all(map(is_free, ports)))

        up.up.kill()
        up.start()
        assert up.tokens == tokens
        assert up.authz(live["task"]).status_code == 200
        assert verdict(up.authz(pending["task"])) == (401, "pending")
        assert ok(up.approve(pending))["approver"]
        ports = ports_of(up)
        assert up.up.stop() == 0
        assert all(map(is_free, ports))
        assert "Traceback" not in up.up.output()


def test_a_file_of_ones_own_gives_only_its_administrator_a_token(tmp_path):
    file = tmp_path / "organisation.yaml"
    file.write_bytes(sample.organisation())
    with Up(tmp_path, ("--org", file)) as up:
        assert list(up.tokens) == [ADMIN]
        assert "triage-agent" in up.organisation()["agents"]
        up.up.stop()
        assert "not_the_sample" in up.cli("up", "--sample").stderr


def test_a_delegation_is_found_in_temporal_by_agent_task_and_status(up, task):
    d = up.grant(task)
    query = f"ProtemAgent='triage-agent' AND ProtemTask='{task}' AND ProtemStatus='approved'"

    async def found():
        client = await Client.connect(up.access.temporal)
        runs = [run async for run in client.list_workflows(query)]
        handles = (client.get_workflow_handle(run.id) for run in runs)
        return {h.id: await (await h.describe()).static_summary() for h in handles}

    summary = f"`triage-agent` asks for `deployment:restart` in `{task}`"
    assert eventually(lambda: asyncio.run(found())) == {d["workflowId"]: summary}
    assert httpx2.get(up.access.temporal_ui, trust_env=False).status_code == 200


def test_the_smoke_script_passes(up):
    need("curl"), need("jq")
    done = subprocess.run([SMOKE, up.data_dir], capture_output=True, text=True, env=environment())
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (0, ["PASS"]), done.stderr


def test_ctrl_c_while_temporal_starts_ends_it_once_and_quietly(tmp_path):
    log = tmp_path / "temporal.log"
    with subprocess.Popen(
        [*PROTEM, "up", "--port", "0", "--data-dir", tmp_path],
        env=environment(),
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background inherits SIGINT as ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as up:
        try:
            eventually(lambda: log.exists() and "Server:" in log.read_text())
        finally:
            up.send_signal(signal.SIGINT)
        said = up.communicate(timeout=120)[1]
    assert "Traceback" not in said
    assert "retried" not in said
    assert log.read_text().count("Server:") == 1
