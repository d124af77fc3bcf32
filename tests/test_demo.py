"""`protem demo`, run as a newcomer would."""

import re
import shlex
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import pytest

from protem import ProtemError
from protem.demo.narrator import Narrator
from tests.support.programs import need
from tests.support.stack import PROTEM, environment
from tests.support.waiting import eventually


def processes_in(folder):
    found = []
    for command in Path("/proc").glob("*/cmdline"):
        with suppress(OSError):
            found += [command] if bytes(folder) in command.read_bytes() else []
    return found


@contextmanager
def demo(folder, *arguments):
    """With settings that would break it if it read them. It must leave nothing behind."""
    need("temporal")
    env = environment(TMPDIR=folder, port="none", database_url="none", url="none", token="none")
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*PROTEM, "demo", *arguments], env=env, cwd=folder, **output) as running:
        try:
            yield running
        finally:
            running.kill()
    assert list(folder.iterdir()) == []
    eventually(lambda: not processes_in(folder))


def invitation(running):
    """The sign-in link and the command."""
    for line in running.stdout:
        if "Your turn" in line:
            link, _, command = (running.stdout.readline().strip() for _ in range(3))
            return link, shlex.split(command)
    pytest.fail("The demo ended without asking.")


def test_the_demo_tells_the_whole_story(tmp_path):
    with demo(tmp_path) as running:
        said = running.communicate(timeout=220)[0]
    assert running.returncode == 0, said
    story = "scripted.*Denied.*self_approval.*Promote the replica.*revoked.*expired.*verifies"
    assert re.search(story, said, re.DOTALL), said


def test_the_interactive_demo_waits_for_a_person_and_clears_up_after_ctrl_c(tmp_path):
    with demo(tmp_path, "--interactive") as running:
        link, command = invitation(running)
        signed_in = httpx2.post(link, trust_env=False, timeout=60)
        assert signed_in.headers["location"] == f"/approvals/{command[4]}"
        subprocess.run(command, env=environment(), check=True, timeout=120)
        assert any("carries on" in line for line in running.stdout)
        running.send_signal(signal.SIGINT)
        assert "Traceback" not in running.communicate(timeout=120)[0]
    assert running.returncode == 130


def test_a_model_whose_package_is_missing_is_a_clear_error(tmp_path):
    with demo(tmp_path, "--model", "cohere:command-r") as running:
        said = running.communicate(timeout=220)[0]
    assert running.returncode == 1
    assert "pip install langchain-cohere" in said
    assert "Traceback" not in said


def test_a_step_that_does_not_hold_is_an_error_and_is_not_ticked(capsys):
    with pytest.raises(ProtemError, match="did not hold: It is denied"):
        Narrator().check(False, "It is denied.", "allowed")
    assert capsys.readouterr().out == ""
