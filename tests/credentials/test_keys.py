import hashlib
import json
import os
import stat

import pytest
from joserfc.jwk import OKPKey
from joserfc.util import urlsafe_b64encode

from protem.credentials.keys import SigningKey
from protem.domain.errors import Conflict, Invalid


@pytest.fixture
def path(tmp_path):
    return tmp_path / "keys" / "issuer.jwk"


def test_a_saved_key_is_private_whatever_the_umask_and_loads_again(path):
    key = SigningKey.generate()
    umask = os.umask(0)
    try:
        key.save(path)
    finally:
        os.umask(umask)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert list(path.parent.iterdir()) == [path]
    assert SigningKey.load(path).did == key.did


def test_a_key_is_never_overwritten(path):
    first = SigningKey.generate()
    first.save(path)
    with pytest.raises(Conflict):
        SigningKey.generate().save(path)
    assert SigningKey.load(path).did == first.did
    assert list(path.parent.iterdir()) == [path]


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Invalid, match="Cannot write the key file"):
        SigningKey.generate().save(tmp_path / "file" / "key.jwk")


def test_a_mounted_secret_loads_and_is_left_as_it_is(path, tmp_path):
    key = SigningKey.generate()
    key.save(path)
    path.chmod(0o444)
    (tmp_path / "mounted").symlink_to(path)
    assert SigningKey.load(tmp_path / "mounted").did == key.did
    assert stat.S_IMODE(path.stat().st_mode) == 0o444


def test_the_key_id_is_the_rfc_7638_thumbprint():
    key = SigningKey.generate()
    members = json.dumps(key.public_jwk, sort_keys=True, separators=(",", ":"))
    assert key.key_id == urlsafe_b64encode(hashlib.sha256(members.encode()).digest()).decode()


def test_the_private_part_is_in_no_repr(path):
    SigningKey.generate().save(path)
    key = SigningKey.load(path)
    assert json.loads(path.read_text())["d"] not in f"{key!r} {key} {vars(key)}"


BAD_FILES = {
    "empty": lambda jwk: "",
    "cut short": lambda jwk: json.dumps(jwk)[:-2],
    "a list": lambda jwk: json.dumps([jwk]),
    "a string": lambda jwk: json.dumps(jwk["d"]),
    "public only": lambda jwk: json.dumps({k: v for k, v in jwk.items() if k != "d"}),
    "another x": lambda jwk: json.dumps(jwk | SigningKey.generate().public_jwk),
    "a short d": lambda jwk: json.dumps(jwk | {"d": jwk["d"][:20]}),
    "X25519": lambda jwk: json.dumps(OKPKey.generate_key("X25519").as_dict(private=True)),
    "Ed448": lambda jwk: json.dumps(OKPKey.generate_key("Ed448").as_dict(private=True)),
    "not for signing": lambda jwk: json.dumps(jwk | {"use": "enc"}),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_is_named_and_not_quoted(path, kind):
    SigningKey.generate().save(path)
    jwk = json.loads(path.read_text())
    path.write_text(BAD_FILES[kind](jwk))
    with pytest.raises(Invalid, match=r"issuer\.jwk is not an Ed25519 private key") as raised:
        SigningKey.load(path)
    assert jwk["d"] not in str(raised.value)
    assert raised.value.__context__ is None


def test_a_missing_file_is_named(path):
    with pytest.raises(Invalid, match=r"issuer\.jwk: No such file"):
        SigningKey.load(path)
