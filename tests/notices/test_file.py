"""The notices file is checked at start, and no refusal quotes a secret."""

import re
from pathlib import Path

import pytest

from protem.domain.errors import Invalid
from protem.operations.notices import read_channels
from protem.settings import Settings
from tests.notices.receivers import SECRET

HEAD = "version: 1\nchannels:\n  one:\n"
HOOK = f"    webhook: https://hooks.example/hush\n    secret: {SECRET}\n"
WHOM = "    people: [maya]\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "notices.yaml").write_text(text)
        return read_channels(Settings(notices_file=tmp_path / "notices.yaml"))

    return read


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "line 1: the file is empty; start it with 'version: 1', then 'channels:'"),
        ("channels: {}", "line 1: start the file with 'version: 1'"),
        ("version: 1\nchannels: [json://hush]", "line 2: under 'channels:'"),
        ("version: 1\nchannels:\n  one: json://hush", "line 3: under 'channels:'"),
        (HEAD + HOOK, "line 3: say whom the channel reaches"),
        (HEAD + WHOM, "line 3: give the channel either"),
        (HEAD + HOOK + WHOM + "    apprise: json://hush", "line 3: give the channel either"),
        (HEAD + WHOM + "    webhook: https://hush", "line 3: a webhook is signed"),
        (HEAD + WHOM + HOOK.replace("https", "ftp"), "line 5: 'webhook' takes an https://"),
        (HEAD + WHOM + HOOK.replace(SECRET, "whsec_hush"), "line 6: 'secret' takes whsec_"),
        (
            HEAD + HOOK + "    scenario: x",
            "line 6: this is not a key here; did you mean 'scenarios'",
        ),
        (HEAD + HOOK + WHOM + "    json://hush: x", "line 7: this is not a key here"),
        (HEAD + HOOK + "    people: maya", "line 6: 'people' takes a list"),
        (HEAD + HOOK + WHOM + "    events: [asked]", "line 7: in 'events': Input should be"),
        (HEAD + HOOK + WHOM + WHOM, "line 7: 'people' is repeated from line 6"),
        (HEAD + HOOK + "    eachApprover: true", "line 3: 'eachApprover' is for mail"),
        (HEAD + "    apprise: json://hush\n    eachApprover: true", "'eachApprover' is for mail"),
        (HEAD + WHOM + "    apprise: nothing://hush", "line 5: apprise cannot use this URL"),
        (HEAD + WHOM + '    apprise: "json://hush', "this is not YAML"),
        (HEAD.replace("one", "a/b") + HOOK + WHOM, "line 3: a channel's name is"),
    ],
)
def test_a_fault_is_refused_with_its_line_and_cause(read, caplog, text, cause):
    with pytest.raises(Invalid) as refusal:
        read(text)
    assert refusal.value.message.startswith("PROTEM_NOTICES_FILE is not valid.\nline ")
    assert cause in refusal.value.message
    assert "hush" not in refusal.value.message + caplog.text


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(Invalid, match="cannot be read"):
        read_channels(Settings(notices_file=tmp_path / "absent.yaml"))


def test_the_example_in_the_docs_is_valid(read):
    page = (Path(__file__).parents[2] / "docs/notices.md").read_text()
    example = re.search(r"```yaml\n(.*?)```", page, re.DOTALL).group(1)
    channels = read(example.replace("whsec_…", SECRET))
    assert list(channels) == ["slack", "teams", "pager", "mail", "tickets"]
