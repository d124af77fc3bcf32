"""What a new store needs before it can serve, and what each process checks as it starts."""

from collections.abc import Mapping

from protem.credentials.dids import did_web
from protem.credentials.keys import SigningKey
from protem.domain.organisation import PROTEM
from protem.domain.record import Record
from protem.operations.change import Change
from protem.operations.context import Context
from protem.operations.identity import mint_token, valid_token
from protem.settings import DAY
from protem.store import issuer


async def create_issuer(ctx: Context) -> None:
    """Give a new store its key: the one in the key file, which is made if there is none."""
    path = ctx.keyring.key_file
    async with ctx.change() as change:
        if not await issuer.public_keys(change.db):
            if not path.exists():
                SigningKey.generate().save(path)
            await add_key(change, SigningKey.load(path))
            await _set_public_url(change, ctx.settings.url)


async def add_key(change: Change, key: SigningKey) -> None:
    seq = change.append(Record(event="key_added", by=PROTEM, detail={"keyId": key.key_id}))
    await issuer.add_key(change.db, key.key_id, key.public_jwk, seq)
    change.tx.outdate_decisions()


async def check_issuer(ctx: Context, public_url: str | None) -> None:
    """Refuse a key that the store does not know. Then issue as `public_url`, if one is given."""
    signer = await ctx.keyring.issuer(ctx.store)
    if public_url not in (None, signer.public_url):
        async with ctx.change() as change:
            await _set_public_url(change, public_url or "")


async def _set_public_url(change: Change, url: str) -> None:
    detail = {"url": url, "did": did_web(url)}
    seq = change.append(Record(event="public_url_set", by=PROTEM, detail=detail))
    await issuer.add_public_url(change.db, url, seq)
    change.tx.outdate_decisions()


async def local_tokens(ctx: Context, names: list[str], kept: Mapping[str, str]) -> dict[str, str]:
    """A token for each name: the one in `kept` if that has more than a day left, or a new one."""
    tomorrow = (await ctx.view()).now + DAY * 1000
    secrets = {}
    for name in names:
        secret = kept.get(name, "")
        token = await valid_token(ctx, secret.encode(), "api", tomorrow)
        if token is None or token.name != name:
            async with ctx.change() as change:
                _, secret = await mint_token(
                    change,
                    name,
                    issued_by=PROTEM,
                    seconds=ctx.settings.token_seconds,
                    label="access.json",
                )
        secrets[name] = secret
    return secrets
