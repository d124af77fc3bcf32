import json
import re
from pathlib import Path

from tests.credentials import samples as s

PAGE = (Path(__file__).parents[2] / "docs" / "credentials.md").read_text(encoding="utf-8")


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def test_the_example_credential_is_what_is_minted():
    assert json.loads(block("json")) == s.payload_of(s.CREDENTIAL)


def test_the_offline_example_runs(tmp_path, monkeypatch, capsys):
    (tmp_path / "credential.jwt").write_text(s.CREDENTIAL)
    (tmp_path / "did.json").write_text(json.dumps(s.DOCUMENT))
    (tmp_path / "status.jwt").write_text(s.status_list())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("time.time_ns", lambda: (s.NOW + 1_200) * 10**6)
    exec(block("python"), {})
    assert capsys.readouterr().out == f"{s.CAPABILITY.resource}: not revoked as of 1200 ms ago\n"
