"""Making a store ready: its schema, issuer key, organisation and first tokens."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from protem import sample
from protem.credentials.keys import SigningKey
from protem.domain import orgfile
from protem.domain.errors import Conflict
from protem.domain.organisation import ADMIN, PROTEM, SERVICE_PREFIX, Organisation
from protem.local import access
from protem.local.locks import exclusive
from protem.operations import agents, organisation, setup
from protem.operations.context import Context, open_context
from protem.settings import Settings
from protem.store import organisation as stored
from protem.store.opening import migrate


@asynccontextmanager
async def initialised(
    settings: Settings, *, org_file: bytes | None = None, sample_url: str | None = None
) -> AsyncIterator[Context]:
    """Safe to repeat. With `sample_url` the organisation is the sample, its upstreams there."""
    await migrate(settings.store_url)
    async with open_context(settings) as ctx:
        refusal = f"Another `protem init` is still running on {settings.data_dir}."
        with exclusive(settings.data_dir / "init.lock", patience=60, refusal=refusal):
            await setup.create_issuer(ctx)
            await setup.check_issuer(ctx, settings.public_url)
            await ctx.workflows.register_search_attributes()
            if sample_url:
                await _install_sample(ctx, sample_url)
            elif org_file is not None:
                await organisation.apply(ctx, None, org_file)
            elif await stored.newest(ctx.store) is None:
                await organisation.apply(ctx, None, orgfile.bootstrap().to_json().encode())
            await _write_access(ctx, for_sample=sample_url is not None)
        yield ctx


def _sample_marker(data_dir: Path) -> Path:
    return data_dir / "sample-upstreams"


def sample_url_of(data_dir: Path) -> str | None:
    """Where the sample's upstreams were last served from, if this folder has the sample."""
    marker = _sample_marker(data_dir)
    return marker.read_text() if marker.exists() else None


async def _install_sample(ctx: Context, url: str) -> None:
    """What was applied on top of the sample is kept, and only the upstreams' address moves."""
    data_dir = ctx.settings.data_dir
    before = sample_url_of(data_dir)
    _, document = await organisation.stored_document(ctx.store)
    if document in (None, orgfile.bootstrap().to_json()):
        access.write_private(_sample_marker(data_dir), url.encode())
        await organisation.apply(ctx, None, sample.organisation(url))
    elif before is None:
        raise Conflict(
            "not_the_sample",
            "This store has an organisation of its own, which --sample would replace. "
            "Leave out --sample, or give it a new folder with --data-dir.",
        )
    elif document and before != url:
        await organisation.apply(ctx, None, document.replace(f"{before}/", f"{url}/").encode())
        access.write_private(_sample_marker(data_dir), url.encode())

    org = (await ctx.view()).org
    for name in _sample().agents.keys() & org.agents.keys():
        key_file = sample.agent_key_file(data_dir, name)
        if not await stored.did_of(ctx.store, name):
            if not key_file.exists():
                SigningKey.generate().save(key_file)
            async with ctx.change() as change:
                await agents.set_key(change, name, SigningKey.load(key_file).did, PROTEM)
    for name, service in _sample().services.items():
        secret_file = sample.secret_file(data_dir, name)
        if service.upstream and service.upstream.secret and not secret_file.exists():
            access.write_private(secret_file, secrets.token_urlsafe(32).encode())


def _sample() -> Organisation:
    return orgfile.build(orgfile.parse(sample.organisation()))


async def _write_access(ctx: Context, *, for_sample: bool) -> None:
    settings, org = ctx.settings, (await ctx.view()).org
    before = access.read(settings.data_dir)
    kept = before.tokens if before else {}
    admins = [name for name in (*kept, *org.people) if org.holds(name, ADMIN)]
    names = admins[:1]
    if for_sample:
        cast = _sample()
        names += [*cast.people, *cast.agents, *(SERVICE_PREFIX + name for name in cast.services)]
    tokens = await setup.local_tokens(
        ctx, [n for n in dict.fromkeys(names) if org.kind_of(n)], kept
    )
    others = {
        name: token for name, token in kept.items() if name not in tokens and org.kind_of(name)
    }
    access.write(
        settings.data_dir,
        access.Access(
            settings.local_url, settings.temporal_address, settings.temporal_ui_url, tokens | others
        ),
    )
