"""The issuer: its private key from a file, and what the store knows of its keys and addresses."""

from pathlib import Path
from typing import Any

from protem.credentials import dids
from protem.credentials.issuer import Issuer
from protem.credentials.keys import SigningKey
from protem.domain.errors import Unavailable
from protem.store import issuer
from protem.store.database import Reader


class Keyring:
    def __init__(self, key_file: Path) -> None:
        self.key_file = key_file
        self._key: SigningKey | None = None

    async def issuer(self, db: Reader) -> Issuer:
        """Signs as the current public URL. Refuses a key that the store does not know."""
        known = list(await issuer.public_keys(db))
        if self._key is None or [self._key.key_id] != known[:1]:
            # Read again while it is not the newest, so that a rotation needs no restart.
            self._key = SigningKey.load(self.key_file)
        if self._key.key_id not in known:
            raise Unavailable(
                "unknown_issuer_key",
                f"This database does not know the key in {self.key_file}. "
                "Point PROTEM_ISSUER_KEY_FILE at the key that `protem init` made for it.",
            )
        return Issuer((await issuer.public_urls(db))[0], self._key)


async def did_document(db: Reader) -> dict[str, Any]:
    """It keeps every earlier key and name, so that what they signed still verifies."""
    did, *earlier = dict.fromkeys(dids.did_web(url) for url in await issuer.public_urls(db))
    return dids.did_document(did, await issuer.public_keys(db), earlier)
