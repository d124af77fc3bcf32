"""The compose file, as far as it can be tested without a container engine."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.api import ok
from tests.support.programs import need
from tests.support.stack import Cluster

ROOT = Path(__file__).parents[2]
PASSWORDS = {"POSTGRES_PASSWORD": "a1", "PROTEM_DB_PASSWORD": "b2", "TEMPORAL_DB_PASSWORD": "c3"}


def config(passwords):
    command = [
        need("docker-compose"),
        "-f",
        "docker-compose.temporal.yml",
        "--env-file",
        os.devnull,
    ]
    return subprocess.run(
        [*command, "config", "--format", "json"],
        cwd=ROOT,
        env=passwords,
        capture_output=True,
        text=True,
    )


@pytest.fixture(scope="module")
def services():
    done = config(PASSWORDS)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("name", PASSWORDS)
def test_no_password_has_a_default(name):
    done = config({other: value for other, value in PASSWORDS.items() if other != name})
    assert done.returncode != 0
    assert name in done.stderr


def test_ports_are_on_loopback_and_mounted_files_exist(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {(port["host_ip"], port["published"]) for port in ports} == {
        ("127.0.0.1", "9191"),
        ("127.0.0.1", "8233"),
    }
    volumes = [volume for service in services.values() for volume in service.get("volumes", [])]
    assert all(Path(v["source"]).exists() for v in volumes if v["type"] == "bind")


def test_the_same_topology_runs_as_plain_processes(services, postgres, temporal, tmp_path, task):
    here = {"postgres:5432": f"127.0.0.1:{postgres.port}", "temporal:7233": temporal.address}

    def environment_of(service):
        text = json.dumps(services[service]["environment"])
        for there, address in here.items():
            text = text.replace(there, address)
        return json.loads(text)

    def psql(login, *arguments):
        url = f"postgresql://{login}@{here['postgres:5432']}/"
        command = [need("psql"), "-X", "-v", "ON_ERROR_STOP=1", url + arguments[0], *arguments[1:]]
        return subprocess.run(command, env=environment_of("postgres"), cwd=ROOT).returncode

    assert psql("postgres", "postgres", "-f", "deploy/compose/databases.sql") == 0
    assert psql("temporal", "temporal_visibility", "-c", "CREATE EXTENSION btree_gin") == 0
    assert psql("temporal", "protem", "-c", "SELECT 1") != 0
    path = os.pathsep.join([str(Path(need("temporal")).parent), os.defpath])
    env = environment_of("temporal-namespace") | {"PATH": path, "HOME": str(tmp_path)}
    subprocess.run(["sh", "deploy/compose/temporal-namespace.sh"], env=env, cwd=ROOT, check=True)

    assert environment_of("init") == environment_of("api") == environment_of("worker")
    assert [services[name]["command"] for name in ("init", "api", "worker")] == [
        ["init"],
        ["serve"],
        ["worker"],
    ]
    with Cluster(tmp_path, temporal, **environment_of("api")) as cluster:
        d = cluster.grant(task)
        assert cluster.authz(task).status_code == 200
        ok(cluster.revoke(d))
        assert cluster.authz(task).status_code == 401
        assert (cluster.server.stop(), cluster.worker.stop()) == (0, 0)
