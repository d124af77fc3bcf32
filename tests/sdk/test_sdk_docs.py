"""The examples in docs/sdk.md and docs/resource-gate.md."""

import httpx2
import pytest

from protem import ProofAuth
from protem.sample.runbooks_api import RUNBOOKS
from tests.sdk.support import GATE, PATH, Holder, serving
from tests.support import snippets
from tests.support.cast import ETHAN, MAYA


@pytest.fixture
def beside_the_data(up, tmp_path, monkeypatch):
    (tmp_path / ".protem").symlink_to(up.data_dir)
    monkeypatch.chdir(tmp_path)


def test_the_sdk_examples_run(beside_the_data, capsys):
    snippets.run("docs/sdk.md")
    restarted, *rest = capsys.readouterr().out.splitlines()
    assert restarted.startswith(f"Restarting for {ETHAN}, record ")
    assert rest == ["True", "Denied: Not during the freeze"]


def test_the_gate_examples_run(beside_the_data, up, task, monkeypatch, capsys):
    monkeypatch.setenv("PROTEM_URL", up.url)
    monkeypatch.setenv("PROTEM_TOKEN", up.tokens[GATE])
    page = snippets.run("docs/resource-gate.md")
    assert capsys.readouterr().out == f"{RUNBOOKS['db-failover']}\n200\n"

    holder = Holder(up, task)
    with serving(page["app"]) as url:
        auth = ProofAuth("runbooks-api", url, **holder.proving)
        read = httpx2.get(url + PATH, auth=auth, trust_env=False, timeout=90)
    assert read.json() == {"name": "db-failover", "readFor": ETHAN, "approvedBy": [MAYA]}

    assert page["handle"]("GET", PATH, {}, b"", b"")[0] == 401
    served = page["handle"]("GET", PATH, holder.answer(), b"", b"")
    assert served == (200, {"Cache-Control": "no-store"}, {"resource": holder.grant["resource"]})
