"""An Ed25519 private key, the issuer's or an agent's, and the file that holds it."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any, Self

from joserfc.errors import JoseError
from joserfc.jwk import OKPKey, thumbprint

from protem.credentials import envelope
from protem.credentials.dids import did_key, ed25519_jwk
from protem.domain.errors import Conflict, Invalid

_MAX_FILE_BYTES = 4096


class SigningKey:
    """Signs, and says which public key verifies. Only `save` gives out the private part."""

    def __init__(self, key: OKPKey) -> None:
        # Derived from the private part, so that a file's `x` cannot misname the key.
        public = key.public_key.public_bytes_raw()
        self._key = key
        self.public_jwk: dict[str, str] = ed25519_jwk(public)
        self.key_id: str = thumbprint({**self.public_jwk})
        self.did: str = did_key(self.public_jwk)

    def __repr__(self) -> str:
        return f"SigningKey(key_id={self.key_id!r})"

    @classmethod
    def generate(cls) -> Self:
        return cls(OKPKey.generate_key("Ed25519"))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a JWK file. Its mode is left to its owner, since a mounted secret's is not ours."""
        try:
            with open(path, "rb") as file:
                content = file.read(_MAX_FILE_BYTES)
        except OSError as error:
            raise Invalid(
                "key_unreadable",
                f"Cannot read the key file {path}: {error.strerror}. "
                "Check its path and permissions.",
            ) from None
        try:
            jwk = {**json.loads(content)}
            imported = OKPKey.import_key(jwk)
            imported.check_use("sig")
            imported.check_key_op("sign")
            key = cls(imported)
            if key.public_jwk.items() <= jwk.items():
                return key
        except (JoseError, ValueError, TypeError, KeyError, RecursionError):
            # The parser's own error could quote the private part.
            pass
        raise Invalid(
            "invalid_key",
            f"{path} is not an Ed25519 private key in JWK form (kty OKP, crv Ed25519, d and the "
            "matching x). Restore the file from a backup, or name the right one.",
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a new JWK file of mode 0600, whole and on disk or not at all."""
        target = Path(path)
        content = json.dumps({**self.public_jwk, "d": self._key["d"]}) + "\n"
        try:
            target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _create(target, content.encode())
        except OSError as error:
            raise Invalid(
                "key_unwritable",
                f"Cannot write the key file {target}: {error.strerror}. "
                "Choose a folder that you may write to.",
            ) from None

    def sign(self, payload: dict[str, Any], *, typ: str, kid: str) -> str:
        """`payload` as a compact JWS."""
        return envelope.seal(payload, self._key, typ=typ, kid=kid)


def _create(target: Path, content: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=target.parent, prefix=".key-") as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
        try:
            # Unlike a rename, a link fails where the name is taken.
            os.link(draft.name, target)
        except FileExistsError:
            raise Conflict(
                "key_exists",
                f"{target} already exists, and a key is never overwritten. Choose another name.",
            ) from None
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
