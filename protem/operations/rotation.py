"""Replacing the issuer's key.

A new key is on disk, then in the store, and only then where it is read from. So after a crash at
any point the key file holds a key that the store knows, and doing it again finishes the job.
"""

import os
from pathlib import Path

from protem.credentials.keys import SigningKey
from protem.domain.errors import Conflict, Invalid
from protem.operations import setup
from protem.operations.context import Context
from protem.store import issuer


async def publish(ctx: Context, path: Path) -> SigningKey:
    """Make the key in `path` the newest, generating it if there is none. Safe to repeat."""
    if not await issuer.public_keys(ctx.store):
        raise Conflict("no_issuer", "This database has no key to replace. Run `protem init`.")
    key = _key_in(path)
    async with ctx.change() as change:
        newest, *earlier = await issuer.public_keys(change.db)
        if key.key_id in earlier:
            raise Conflict(
                "key_retired", f"The key in {path} was replaced before. Move it away, and retry."
            )
        if key.key_id != newest:
            await setup.add_key(change, key)
    return key


async def check_replaceable(ctx: Context) -> None:
    # A key that this database does not know may be another Protem's only copy.
    await ctx.keyring.issuer(ctx.store)
    _refuse_mounted(ctx.keyring.key_file)


async def rotate(ctx: Context) -> SigningKey:
    """Replace the key file with a new key. Running processes take it up when they next sign.

    Call `check_replaceable` first, and let no other rotation run meanwhile.
    """
    live = ctx.keyring.key_file
    staged = live.with_name(f"{live.name}.next")
    key = await publish(ctx, staged)
    _put_in_place(staged, live)
    return key


def _key_in(path: Path) -> SigningKey:
    if not path.exists():
        SigningKey.generate().save(path)
    return SigningKey.load(path)


def _refuse_mounted(live: Path) -> None:
    if live.is_symlink() or os.path.ismount(live) or not os.access(live.parent, os.W_OK):
        raise Invalid(
            "key_is_mounted",
            f"{live} is a link, a mount or in a read-only folder, so it is not replaced here. "
            "Give --new-key FILE, then put that file in your secret.",
        )


def _put_in_place(staged: Path, live: Path) -> None:
    try:
        # Whoever ran this, the servers must be able to read the new file as they did the old.
        old = live.stat()
        os.chown(staged, old.st_uid, old.st_gid)
        staged.chmod(0o600 | old.st_mode & 0o040)
        staged.replace(live)
    except OSError as error:
        raise Invalid(
            "key_unwritable",
            f"The new key is published, but {live} could not be replaced: {error.strerror}. "
            f"The old key still signs. Put {staged} in its place.",
        ) from None
