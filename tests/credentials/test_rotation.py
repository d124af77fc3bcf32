"""`protem keys rotate`, beside a server and a worker that keep running."""

import stat
import time

import pytest

from protem import SigningKey
from protem.credentials.credential import verify_offline
from protem.credentials.evidence import verify_evidence
from protem.sample.runbook_tool import read_runbook
from tests.credentials.samples import header_of
from tests.sdk.support import Holder
from tests.support.api import new_task, ok
from tests.support.cast import AUDITOR, OPERATOR
from tests.support.stack import Cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, temporal):
    with Cluster(tmp_path_factory.mktemp("rotation"), temporal) as cluster:
        cluster.serve_upstreams()
        yield cluster


@pytest.fixture
def live(cluster):
    return cluster.data_dir / "issuer.jwk"


def rotate(cluster, *options):
    done = cluster.cli("keys", "rotate", *options)
    assert done.returncode == 0, done.stderr


def signer(token):
    return header_of(token)["kid"].partition("#")[2]


def signers(cluster):
    """The keys with which the worker signs a credential, and the server a status list."""
    holder = Holder(cluster, new_task())
    cluster.revoke(holder.grant, OPERATOR)
    return {signer(holder.vc), signer(cluster.http.get("/status/0").text)}


def key_id(path):
    return SigningKey.load(path).key_id


def test_running_processes_take_up_the_new_key_and_older_credentials_still_pass(
    cluster, live, task
):
    older, old = Holder(cluster, task), key_id(live)
    rotate(cluster)
    assert signers(cluster) == {key_id(live)} != {old}
    assert stat.S_IMODE(live.stat().st_mode) == 0o600
    assert read_runbook(older.context, "db-failover", older.url)
    document = cluster.http.get("/.well-known/did.json").json()
    verify_offline(older.vc, document, cluster.http.get("/status/0").text, time.time_ns() // 10**6)
    assert all('"d"' not in jwk for (jwk,) in cluster.sql("SELECT public_jwk FROM issuer_keys"))


def test_an_older_checkpoint_and_older_evidence_still_verify(cluster, task):
    grant = cluster.grant(task)
    checkpoint = ok(cluster.get(AUDITOR, "/v1/audit/checkpoint"))["checkpoint"]
    evidence = cluster.get(AUDITOR, f"/v1/delegations/{grant['id']}/evidence").content
    rotate(cluster)
    assert ok(cluster.post(AUDITOR, "/v1/audit/verify", checkpoint=checkpoint))["ok"] is True
    document = cluster.http.get("/.well-known/did.json").json()
    assert verify_evidence(evidence, document).delegation.id == grant["id"]


def test_a_rotation_that_died_after_publishing_leaves_the_old_key_signing_and_is_finished(
    cluster, live
):
    old, staged = key_id(live), live.with_name("issuer.jwk.next")
    rotate(cluster, "--new-key", staged)
    new = key_id(staged)
    assert signers(cluster) == {old}
    rotate(cluster)
    assert signers(cluster) == {new}
    assert not staged.exists()
    assert len(cluster.ledger(event="key_added", detail={"keyId": new})) == 1


def test_a_mounted_secret_is_left_alone_and_followed_when_it_changes(cluster, live, tmp_path):
    old, new = tmp_path / "old.jwk", tmp_path / "new.jwk"
    live.rename(old)
    live.symlink_to(old)
    try:
        assert "--new-key" in cluster.cli("keys", "rotate").stderr
        rotate(cluster, "--new-key", new)
        live.unlink()
        live.symlink_to(new)
        assert signers(cluster) == {key_id(new)}
        assert "key_retired" in cluster.cli("keys", "rotate", "--new-key", old).stderr
    finally:
        live.resolve().replace(live)


def test_another_protems_key_is_never_overwritten(cluster, tmp_path):
    theirs, key = tmp_path / "theirs.jwk", SigningKey.generate()
    key.save(theirs)
    env = cluster.env | {"PROTEM_ISSUER_KEY_FILE": str(theirs)}
    assert "unknown_issuer_key" in cluster.cli("keys", "rotate", env=env).stderr
    assert key_id(theirs) == key.key_id
