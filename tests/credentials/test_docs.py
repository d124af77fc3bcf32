import json

from tests.credentials import samples as s
from tests.support import snippets

PAGE = "docs/credentials.md"


def test_the_example_credential_is_what_is_minted():
    assert json.loads(snippets.blocks(PAGE, "json")[0]) == s.payload_of(s.CREDENTIAL)


def test_the_offline_example_runs(tmp_path, monkeypatch, capsys):
    (tmp_path / "credential.jwt").write_text(s.CREDENTIAL)
    (tmp_path / "did.json").write_text(json.dumps(s.DOCUMENT))
    (tmp_path / "status.jwt").write_text(s.status_list())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("time.time_ns", lambda: (s.NOW + 1_200) * 10**6)
    snippets.run(PAGE)
    assert capsys.readouterr().out == f"{s.CAPABILITY.resource}: not revoked as of 1200 ms ago\n"
