"""What every operation is given: the store, the settings, and this process's helpers."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from protem.domain.errors import Forbidden
from protem.domain.organisation import Organisation
from protem.operations import temporal
from protem.operations.change import Change
from protem.operations.changes import Changes
from protem.operations.decisions import Decider, unauthenticated
from protem.operations.directory import Directory
from protem.operations.keyring import Keyring
from protem.operations.limits import RateLimiter
from protem.operations.status_lists import StatusLists
from protem.settings import Settings
from protem.store import ledger, tokens
from protem.store.database import Database
from protem.store.opening import open_database
from protem.store.tokens import Token

Caller = Token


@dataclass(frozen=True, slots=True)
class View:
    """The present, as read without the lock."""

    seq: int
    now: int
    org: Organisation


class Context:
    def __init__(self, settings: Settings, store: Database, workflows: temporal.Workflows) -> None:
        self.settings = settings
        self.store = store
        self.workflows = workflows
        self.directory = Directory()
        self.changes = Changes(store)
        self.keyring = Keyring(settings.key_file)
        self.status_lists = StatusLists(store, self.keyring)
        self.limiter = RateLimiter(settings.rate_limit)
        self.decider = Decider(settings, store, self.directory, self.limiter, workflows)

    async def view(self) -> View:
        head = await ledger.read_head(self.store)
        return View(head.seq, head.now, await self.directory.at(self.store, head.org_version))

    @asynccontextmanager
    async def change(
        self, caller: Caller | None = None, *, announce: bool = True
    ) -> AsyncIterator[Change]:
        """A transaction. It is on disk when the block ends, and only then are workflows told."""
        async with ledger.transaction(self.store) as tx:
            change = Change(tx, await self.directory.at(tx.db, tx.org_version))
            if caller is not None:
                # The caller may have been revoked or suspended while this waited for the lock.
                token = await tokens.get(tx.db, caller.id)
                if token is None or not token.is_valid(caller.purpose, tx.now):
                    raise unauthenticated()
                refuse_suspended(change.org, caller.name)
            yield change
        if announce:
            self.workflows.announce(change.changed.values())


def refuse_suspended(org: Organisation, name: str) -> None:
    if name in org.suspended:
        raise Forbidden("suspended", f"{name} is suspended. An operator can reinstate them.")


def require(org: Organisation, caller: Caller, code: str, *any_of: str) -> None:
    if not any(org.holds(caller.name, scope) for scope in any_of):
        raise Forbidden(code, f"This takes {' or '.join(any_of)}, which {caller.name} lacks.")


@asynccontextmanager
async def open_context(settings: Settings) -> AsyncIterator[Context]:
    """Needs the store to be ready, and not Temporal, which is reached when first used."""
    async with AsyncExitStack() as stack:
        store = await open_database(settings.store_url)
        stack.push_async_callback(store.close)
        workflows = temporal.Workflows(await temporal.connect(settings, lazy=True), settings)
        stack.push_async_callback(workflows.close)
        ctx = Context(settings, store, workflows)
        await stack.enter_async_context(ctx.changes.running())
        yield ctx
