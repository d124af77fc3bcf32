"""What `protem up` prints takes a newcomer to a first approval."""

import re
import subprocess

import pytest

from tests.support.cast import ADMIN, MAYA
from tests.support.programs import need
from tests.support.sessions import Visitor
from tests.support.stack import Up, environment
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    """Its own, since another test's suspension would end the links that a shared one printed."""
    folder = tmp_path_factory.mktemp("welcome") / "it's mine"
    folder.mkdir()
    with Up(folder) as up:
        yield up


def welcome(up):
    return eventually(lambda: "Ctrl-C" in up.up.output() and up.up.output())


def link_of(name, printed):
    return re.search(rf"{re.escape(name)} .*\n +(http\S+)", printed).group(1)


def test_the_printed_link_signs_the_approver_in_and_no_token_is_printed(up):
    printed, person = welcome(up), Visitor(up.url)
    person.post(link_of(MAYA, printed))
    assert person.name == MAYA
    assert not any(token in printed for token in up.access.tokens.values())
    for place in (f"{up.url}/docs", up.access.temporal_ui, str(up.data_dir / "access.json")):
        assert place in printed


def test_the_printed_commands_work_when_pasted(up, tmp_path):
    need("curl")
    lines = welcome(up).partition("Try it.")[2].partition("Ctrl-C")[0].splitlines()
    script = "\n".join(line for line in lines if line.startswith("  "))
    done = subprocess.run(
        ["sh", "-ec", script], env=environment(), cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "INC-4821" in done.stdout and "HTTP/1.1 200" in done.stdout


def test_without_the_sample_the_administrator_gets_a_link(tmp_path):
    with Up(tmp_path, arguments=()) as up:
        (name,) = up.tokens
        printed, person = welcome(up), Visitor(up.url)
        person.post(link_of(name, printed))
        assert person.name == name != ADMIN
        assert "apply organisation.yaml --data-dir" in printed
