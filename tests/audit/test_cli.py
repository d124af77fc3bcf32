"""`protem audit`, as an auditor types it."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.support import snippets
from tests.support.api import ok
from tests.support.cast import AUDITOR, MAYA
from tests.support.programs import need
from tests.support.stack import Up


def test_the_list_shows_what_a_caller_sent_as_text(up, task):
    up.request(task, resource="deployments-api:/\x1b[2J\u202e")
    up.authz(task)
    done = up.cli("audit", "--task", task, "--as", "auditor")
    heading, denied, refused = done.stdout.splitlines()
    assert heading.split()[:3] == ["SEQ", "AT", "EVENT"]
    assert denied.endswith("denied: no_delegation")
    assert "deployments-api:/⟨U+001B⟩[2J⟨U+202E⟩" in refused

    done = up.cli("audit", "--task", task, "--denied", "--json", who=AUDITOR)
    assert json.loads(done.stdout) == ok(up.get(AUDITOR, "/v1/audit", task=task, allow=False))


async def test_an_export_verifies_as_an_editor_on_windows_saves_it(site):
    saved = b"\xef\xbb\xbf" + b"".join(await site.export()).replace(b"\n", b"\r\n").rstrip()
    assert (await site.verify_files(saved.splitlines(keepends=True))).ok
    assert not (await site.verify_files(saved[:-1].splitlines(keepends=True))).ok


def test_a_filter_in_the_wrong_place_is_not_ignored(up):
    done = up.cli("audit", "--task", "INC-1", "export", who=AUDITOR)
    assert (done.returncode, done.stdout) == (1, "")
    assert "after `export`" in done.stderr


def test_the_manuals_commands_work_and_their_files_verify_offline(tmp_path, monkeypatch):
    need("curl")
    with Up(tmp_path) as up:
        d = up.grant("INC-42", reason="5xx\x1b[2J")
        up.authz("INC-42")
        ok(up.revoke(d))
        access = {"PROTEM_URL": up.url, "PROTEM_TOKEN": up.tokens[AUDITOR]}
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            ["sh", "-ec", "".join(snippets.blocks("docs/audit.md", "sh"))],
            env=up.env | access | {"ID": d["id"], "PATH": path, "no_proxy": "*"},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert done.stdout.count("They agree with the checkpoint.") == 3
        # Two of the manual's commands name no DID document.
        assert done.stderr.count("Trusting the keys that the server lists for did:web:") == 2
        assert (tmp_path / "incident.csv").read_text().count("INC-42") == 6
        assert up.sql("SELECT min(seq) FROM ledger") == [(21,)]
        for name, value in access.items():
            monkeypatch.setenv(name, value)
        snippets.run("docs/audit.md")

    def offline(*arguments):
        return up.cli("audit", *arguments, "--did-document", "did.json")

    told = offline("evidence", "evidence.json").stdout
    for line in ("is revoked", "5xx⟨U+001B⟩[2J", f"Approved by: {MAYA}", "It was used 1 time."):
        assert line in told

    for name in ("evidence.json", "ledger.jsonl"):
        file = tmp_path / name
        file.write_text(file.read_text().replace("5xx", "4xx", 1))
    edited = offline("evidence", "evidence.json")
    assert (edited.returncode, edited.stdout) == (1, "")
    assert "/delegation/reason was changed" in edited.stderr
    broken = offline("verify", "ledger.jsonl", "--json")
    [requested] = up.ledger(event="requested")
    assert (broken.returncode, json.loads(broken.stdout)["brokenAtSeq"]) == (1, requested["seq"])


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_an_export_that_breaks_off_is_an_error_and_leaves_no_file(up, tmp_path, format):
    """A proxy in between may end the answer politely, so only the closing line can be trusted."""
    whole = up.get(AUDITOR, "/v1/audit/export", format=format)
    cut = b"".join(whole.content.splitlines(keepends=True)[:-1])

    class Cutting(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("X-Protem-Audit-Seq", whole.headers["x-protem-audit-seq"])
            self.end_headers()
            self.wfile.write(cut)

    with HTTPServer(("127.0.0.1", 0), Cutting) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        env = up.env | {"PROTEM_URL": f"http://127.0.0.1:{server.server_port}", "PROTEM_TOKEN": "t"}
        done = up.cli("audit", "export", "-o", tmp_path / f"ledger.{format}", env=env)
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "broke off" in done.stderr
