"""The examples in docs/mcp.md."""

import json
import re

import yaml

from tests.mcp.clients import approve
from tests.support import snippets
from tests.support.api import ok


def test_the_first_call(unheld, tmp_path, monkeypatch, capsys):
    (tmp_path / ".protem").symlink_to(unheld.data_dir)
    monkeypatch.chdir(tmp_path)
    snippets.run("docs/mcp.md", "asyncio.run")
    approve(unheld, re.search(r"/approvals/(dlg-\w+)", capsys.readouterr().out)[1])
    snippets.run("docs/mcp.md", "asyncio.run")
    assert json.loads(capsys.readouterr().out)["status"] == "closed"


def test_the_services_are_valid(unheld):
    service, stdio = map(yaml.safe_load, snippets.blocks("docs/mcp.md", "yaml"))
    for upstream in ({}, stdio):
        file = unheld.organisation()
        file["services"]["tickets"] = service["services"]["tickets"] | upstream
        ok(unheld.apply(file))
