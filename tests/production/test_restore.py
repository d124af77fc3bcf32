"""Backups, and restores that bring no authority back."""

import asyncio
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from protem.domain.errors import ProtemError
from protem.operations.restore import restore
from protem.store import copies
from protem.store.opening import migrate, open_database
from tests.support.api import ok, refusal, verdict
from tests.support.cast import AUDITOR, TRIAGE
from tests.support.programs import need
from tests.support.stack import Cluster
from tests.support.waiting import eventually

# `protem`, killed after it has loaded the data and ended the grants, and before it commits.
DYING = """
import os
from protem.cli import main
from protem.store import restoring

restoring.revoke_tokens = lambda *_: os._exit(9)
main()
"""


class Lost:
    """A Protem whose backup holds a grant and a pending request that were revoked afterwards."""

    def __init__(self, cluster, postgres):
        self.cluster, self.postgres = cluster, postgres
        self.file = cluster.folder / "backup"
        self.granted, self.pending = cluster.grant("revoked-later"), cluster.pending("waiting")
        with ThreadPoolExecutor(1) as thread:
            copying = thread.submit(cluster.cli, "backup", self.file)
            # The ledger grows all the while, and the copy must verify all the same.
            while not copying.done():
                assert cluster.authz("revoked-later").status_code == 200
        done = copying.result()
        assert done.returncode == 0, done.stderr
        for d in (self.granted, self.pending):
            ok(cluster.revoke(d))

    def url(self, folder):
        """An empty place of the same kind."""
        if self.postgres:
            return self.postgres.create_database()
        return f"sqlite:///{folder}/data/protem.db"


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def lost(request):
    if request.param == "sqlite":
        return Lost(request.getfixturevalue("_shared_up"), None)
    need("pg_dump")
    return Lost(request.getfixturevalue("pair"), request.getfixturevalue("postgres"))


@pytest.fixture
def successor(lost, tmp_path, temporal):
    cluster = Cluster(tmp_path, temporal, database_url=lost.postgres and lost.url(tmp_path))
    cluster.data_dir.mkdir()
    shutil.copy(lost.cluster.data_dir / "issuer.jwk", cluster.data_dir)
    cluster.store_url = cluster.database_url or lost.url(tmp_path)
    yield cluster
    cluster.__exit__()


def code_of(work):
    with pytest.raises(ProtemError) as raised:
        asyncio.run(work)
    return raised.value.code


def open_delegations(cluster):
    return cluster.sql("SELECT id FROM delegations WHERE status IN ('pending', 'approved')")


def test_a_restore_ends_everything_and_then_serves(lost, successor):
    done = successor.cli("restore", lost.file)
    assert done.returncode == 0, done.stderr
    assert "organisation file" in done.stdout
    assert open_delegations(successor) == []
    uses = dict(successor.sql("SELECT id, count FROM uses JOIN delegations USING (ordinal)"))
    id = lost.granted["id"]
    assert uses[id] == len(successor.ledger(delegationId=id, allow=True)) > 0
    last = successor.ledger()[-1]
    assert (last["event"], last["detail"]["ended"] >= 2) == ("restored", True)
    assert lost.file.stat().st_mode & 0o077 == 0

    successor.start()
    assert verdict(successor.authz("revoked-later")) == (401, "revoked")
    assert refusal(successor.approve(lost.pending)) == (409, "already_decided")
    old_token = lost.cluster.auth(TRIAGE)
    assert successor.http.get("/v1/whoami", headers=old_token).status_code == 401
    successor.grant("afterwards")
    assert successor.authz("afterwards").status_code == 200
    assert ok(successor.get(AUDITOR, "/v1/audit/verify"))["ok"]
    eventually(lambda: not successor.sql("SELECT 1 FROM delegations WHERE behind_since > 0"))


def test_nothing_serves_from_a_restore_that_was_interrupted(lost, successor):
    command = [sys.executable, "-c", DYING, "restore", lost.file]
    assert subprocess.run(command, env=successor.env).returncode == 9
    assert (lost.granted["id"],) in open_delegations(successor)
    assert code_of(open_database(successor.store_url)) == "unfinished_restore"

    done = successor.cli("restore", "--in-place", "--keep-tokens")
    assert done.returncode == 0, done.stderr
    assert open_delegations(successor) == []
    assert successor.sql("SELECT 1 FROM tokens WHERE name = 'triage-agent' AND revoked_at IS NULL")

    async def opens():
        await (await open_database(successor.store_url)).close()

    asyncio.run(opens())


def test_a_restore_overwrites_nothing_and_a_backup_neither(lost, tmp_path):
    url = lost.url(tmp_path)
    asyncio.run(migrate(url))
    assert code_of(restore(url, lost.file, keep_tokens=False)) == "not_empty"
    assert code_of(copies.save(url, lost.file)) == "exists"
    assert code_of(copies.save(url, tmp_path / "no such folder" / "backup")) == "not_written"


def test_a_damaged_backup_leaves_nothing_to_serve_from(lost, tmp_path):
    url, damaged, whole = lost.url(tmp_path), tmp_path / "damaged", lost.file.read_bytes()
    damaged.write_bytes(b"something else")
    assert code_of(restore(url, damaged, keep_tokens=False)) == "not_a_backup"
    damaged.write_bytes(whole[: len(whole) * 9 // 10])
    assert code_of(restore(url, damaged, keep_tokens=False)) == "not_copied"
    assert code_of(open_database(url)) in ("not_initialised", "unfinished_restore")
    assert code_of(restore(url, None, keep_tokens=False)) in (
        "not_initialised",
        "unfinished_restore",
    )
    assert asyncio.run(restore(url, lost.file, keep_tokens=False)).ended >= 2


@pytest.mark.parametrize("lost", ["sqlite"], indirect=True)
def test_a_backup_that_is_copied_into_place_by_hand_does_not_serve(lost, tmp_path):
    shutil.copy(lost.file, tmp_path / "protem.db")
    assert code_of(open_database(f"sqlite:///{tmp_path}/protem.db")) == "unfinished_restore"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        (
            "postgresql://u:p%40ss@db:5432/x?sslmode=require",
            "postgresql://u@db:5432/x?sslmode=require",
        ),
        ("postgresql:///x?password=p%40ss", "postgresql:///x"),
    ],
)
def test_the_password_stays_off_the_command_line(url, shown):
    assert copies.without_password(url) == (shown, "p@ss")
