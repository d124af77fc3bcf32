"""schemathesis, from the OpenAPI document: no input makes the server fail."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.api import ok
from tests.support.cast import TRIAGE
from tests.support.stack import Cluster

_CONFIG = """
[parameters]
# Long polls would only make it wait.
"query.wait" = 0
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, temporal, postgres):
    """On PostgreSQL, which is the stricter of the two about text and numbers."""
    folder = tmp_path_factory.mktemp("generated")
    with Cluster(folder, temporal, database_url=postgres.create_database()) as cluster:
        file = cluster.organisation()
        file["people"]["everything"] = {"scopes": ["org:*", "deployments:*"]}
        ok(cluster.apply(file))
        cluster.issue_token("everything")
        cluster.grant("INC-1")
        cluster.pending("INC-2")
        yield cluster


@pytest.mark.parametrize(
    ("who", "paths"),
    [
        ("everything", r"^/(?!authz|proxy|mcp|v1/(threads|calls|services|presentations))"),
        (TRIAGE, r"^/(authz|proxy|mcp|v1/(threads|calls|services|delegations/(request|check)))"),
        ("service:runbooks-api", r"^/v1/presentations"),
    ],
    ids=["person", "agent", "service"],
)
def test_no_generated_call_gets_a_5xx(cluster, tmp_path, who, paths):
    (tmp_path / "schemathesis.toml").write_text(_CONFIG)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{cluster.url}/openapi.json"]
    command += ["--header", f"Authorization: Bearer {cluster.tokens[who]}"]
    command += ["--include-path-regex", paths, "--checks", "not_a_server_error"]
    # The caller would otherwise find its own token in a list, and revoke it.
    command += ["--exclude-operation-id", "revoke_token", "--no-color"]
    command += ["--phases", "coverage,fuzzing", "--max-examples", "15", "--seed", "2027"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]
    assert int(re.search(r"(\d+) generated", done.stdout)[1]) > 50
    assert cluster.get(who, "/v1/whoami").status_code == 200
