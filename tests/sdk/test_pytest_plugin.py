"""The fixture `protem_server`, in a user's own pytest run."""

import subprocess
import sys

from protem import sample
from tests.support import snippets
from tests.support.programs import need
from tests.support.stack import environment

OWN_TESTS = """
from protem import Client

def test_the_grant_of_the_test_before_has_ended(protem_server):
    agent = Client(token=protem_server.token("triage-agent"))
    assert [d.status for d in agent.list().items] == ["revoked"]

def test_the_file_is_ours_and_an_agent_is_enrolled_when_asked(protem_server):
    key = protem_server.identity("our-agent")
    assert key.did == protem_server.identity("our-agent").did
    with protem_server.client("our-agent").stream("GET", "/v1/agents") as listed:
        assert key.did in listed.read().decode()
"""


def run_pytest(folder, tests, configuration=""):
    (folder / "pyproject.toml").write_text(configuration or "[tool.pytest.ini_options]")
    (folder / "test_ours.py").write_text(tests)
    # A setting of the developer's own, which would stop `protem up` if it were passed on.
    env = environment(database_url="not a database", PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
    command = [sys.executable, "-m", "pytest", "-p", "protem", f"--basetemp={folder / 'tmp'}"]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True).stdout


def example():
    return snippets.blocks("docs/sdk.md", containing="protem_server")[0]


def test_the_documented_example_passes_on_the_sample(tmp_path):
    need("temporal")
    assert " 1 passed " in run_pytest(tmp_path, example())


def test_it_serves_a_users_own_file_and_cleans_up_between_tests(tmp_path):
    need("temporal")
    ours = sample.organisation().replace(b"other-agent", b"our-agent")
    (tmp_path / "organisation.yaml").write_bytes(ours)
    configuration = snippets.blocks("docs/sdk.md", "toml")[0]
    assert " 3 passed " in run_pytest(tmp_path, example() + OWN_TESTS, configuration)


def test_a_server_that_cannot_start_shows_why(tmp_path):
    (tmp_path / "organisation.yaml").write_text("peple: {}")
    output = run_pytest(tmp_path, example(), snippets.blocks("docs/sdk.md", "toml")[0])
    assert "did not start" in output
    assert "peple" in output


def test_a_run_that_does_not_ask_for_it_loads_nothing_more(tmp_path):
    tests = """
import sys
def test_loaded():
    assert {name for name in sys.modules if "protem" in name} == {"protem", "protem.testing"}
"""
    assert " 1 passed " in run_pytest(tmp_path, tests)
