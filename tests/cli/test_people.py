"""The commands for approvers, operators and administrators."""

import json
import os
import stat
import subprocess

from protem.credentials.keys import SigningKey
from tests.support.api import ok, verdict
from tests.support.cast import DELETE, ETHAN, MAYA, OPERATOR, RUNBOOK, SRE, TRIAGE
from tests.support.stack import PROTEM


def said(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


def failure(done):
    assert (done.returncode, done.stdout) == (1, "")
    assert "Traceback" not in done.stderr
    return done.stderr


def test_an_approver_lists_narrows_and_revokes(up, task):
    d = up.pending(task, resource="deployments-api:/deployments/*")
    assert "No delegations that admin@" in said(up.cli("list", "--task", task))
    [row] = said(up.cli("list", "--task", task, "--as", "Maya.Chen")).splitlines()[1:]
    assert row.split()[:2] == [d["id"], "pending"]

    narrower = ("--resource", "deployments-api:/deployments/web", "--ttl", 90, "--max-uses", 3)
    assert "web for 90 s, calls: 3" in said(up.cli("approve", d["id"], *narrower, who=MAYA))
    assert up.authz(task).status_code == 200
    assert json.loads(said(up.cli("show", d["id"], "--json", who=MAYA))) == up.show(d)
    assert "Uses: 1, the last at" in said(up.cli("revoke", up.show(d)["vcJti"], who=MAYA))
    assert verdict(up.authz(task)) == (401, "revoked")


def test_self_approval_is_refused_and_a_second_approver_is_awaited(up, task):
    own = up.pending(task, onBehalfOf=SRE, **RUNBOOK)
    assert "self_approval" in failure(up.cli("approve", own["id"], "--as", "sre"))
    d = up.pending(task, **DELETE)
    assert "needs 1 more" in said(up.cli("approve", d["id"], who=MAYA))
    said(up.cli("deny", d["id"], "--reason", "too risky", "--as", "sponsor2"))
    assert up.show(d)["endNote"] == "too risky"
    assert "ended: 1" in said(up.cli("revoke", "--task", task, who=OPERATOR))
    assert "Give one of" in failure(up.cli("revoke", "--task", task, "--all", who=OPERATOR))


def test_what_an_agent_wrote_is_shown_whole_and_cannot_steer_the_terminal(up, task):
    reason = "\x1b[2J[bold]ok\u202e\nStatus          approved\r\u200b".ljust(1999, "x") + "!"
    resource = "deployments-api:/deployments/we\u202eb"
    d = up.pending(task, reason=reason, resource=resource, arguments={"to": "a\u2066\x9b"})
    shown = said(up.cli("show", d["id"], who=MAYA))
    assert "  > ⟨U+001B⟩[2J[bold]ok⟨U+202E⟩\n  > Status          approved⟨U+000D⟩⟨U+200B⟩x" in shown
    assert shown.endswith("x" * 1950 + "!\n")
    assert '"to": "a⟨U+2066⟩⟨U+009B⟩"' in shown
    assert "we⟨U+202E⟩b" in said(up.cli("list", "--task", task, who=MAYA))
    assert said(up.cli("show", d["id"], "--json", who=MAYA)).isascii()


def test_an_administrator_adds_enrols_and_suspends_an_agent(up, task, tmp_path):
    name, file = task.lower(), tmp_path / "organisation.yaml"
    in_force = said(up.cli("organisation"))
    added = f"agents:\n  {name}:\n    owner: {ETHAN}\n    services: [runbooks-api]\n"
    file.write_text(("\n" + in_force).replace("\nagents:\n", f"\n{added}"))
    assert f"+ agents: {name}" in said(up.cli("apply", file, "--dry-run"))
    assert "unknown_name" in failure(up.cli("token", "create", name))
    assert "Applied." in said(up.cli("apply", file))

    up.tokens[name] = said(up.cli("agent", "enrol", name, cwd=tmp_path)).strip()
    key = tmp_path / f"{name}.jwk"
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    assert SigningKey.load(key).did in said(up.cli("agent", "list"))
    d = up.grant(task, name, **RUNBOOK)

    file.write_text(in_force)
    assert d["id"] in said(up.cli("apply", file, "--dry-run")).partition("This would end:")[2]
    assert "ended: 1" in said(up.cli("agent", "suspend", name, who=OPERATOR))
    assert verdict(up.authz(task, name, **RUNBOOK)) == (403, "suspended")
    said(up.cli("agent", "reinstate", name))
    assert verdict(up.authz(task, name, **RUNBOOK)) == (401, "revoked")


def test_a_mistake_in_the_file_is_named_with_its_line(up, tmp_path):
    file = tmp_path / "organisation.yaml"
    text = said(up.cli("organisation", "--sample")).replace("    actsFor:", "    actsfor:")
    file.write_text(text)
    line = text[: text.index("actsfor")].count("\n") + 1
    assert f"line {line}:" in failure(up.cli("apply", file))


def test_a_token_is_created_listed_and_revoked(up, task):
    up.tokens[task] = said(up.cli("token", "create", TRIAGE, "--label", task)).strip()
    assert ok(up.get(task, "/v1/whoami"))["name"] == TRIAGE
    [row] = [line for line in said(up.cli("token", "list")).splitlines() if task in line]
    said(up.cli("token", "revoke", row.split()[0]))
    assert "unauthenticated" in failure(up.cli("whoami", who=task))


def test_the_local_tokens_go_to_no_other_server(up, tmp_path):
    elsewhere = up.env | {"PROTEM_URL": "http://127.0.0.1:1"}
    assert "PROTEM_URL is not the Protem of" in failure(up.cli("list", env=elsewhere))
    both = up.cli(
        "revoke", "--all", "--data-dir", up.data_dir, env=elsewhere | {"PROTEM_TOKEN": "x"}
    )
    assert "PROTEM_URL is not the Protem of" in failure(both)
    assert "Set PROTEM_URL and PROTEM_TOKEN" in failure(up.cli("list", "--data-dir", tmp_path))


def test_a_slip_gets_its_cause_and_leaves_nothing_behind(up, tmp_path):
    assert "unknown_name" in failure(up.cli("agent", "enrol", "nobody", cwd=tmp_path))
    assert list(tmp_path.iterdir()) == []
    assert "Use UTF-8" in failure(up.cli("token", "list", os.fsdecode(b"zo\xeb")))
    assert "Give a name whole" in up.cli("revoke", "--subject", "ethan.park", who=OPERATOR).stderr
    (tmp_path / "file").touch()
    assert "There is no" in failure(up.cli("list", "--data-dir", tmp_path / "file"))


def test_output_that_cannot_be_written_is_an_error_without_a_traceback():
    with open(os.devnull) as read_only:
        command = [*PROTEM, "organisation", "--sample"]
        done = subprocess.run(command, stdout=read_only, stderr=subprocess.PIPE, text=True)
    assert done.returncode != 0
    assert done.stderr.startswith("Error (system_error)")


def test_the_file_in_force_is_printed_as_people_write_their_names(up):
    file = up.organisation()
    file["people"][MAYA]["displayName"] = "Maya 陳"
    ok(up.apply(file))
    assert "displayName: Maya 陳" in said(up.cli("organisation"))
