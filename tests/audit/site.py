"""A real store with no server in front, whose ledger a test can fill quickly and tamper with."""

import json
from datetime import datetime

from sqlalchemy import text

from protem.credentials.ledger import verify_exports
from protem.domain.messages.audit import AuditFilter, AuditSearch
from protem.domain.messages.delegations import DelegationRequest
from protem.domain.record import Record, hash_of
from protem.operations import audit, identity, keyring, requests
from protem.store import ledger
from protem.store.database import Query
from tests.support.cast import AUDITOR, ETHAN, RESTART, TRIAGE


def decision(**fields):
    usual = {"actor": TRIAGE, "subject": ETHAN, "task": "INC-1", "allow": True, "via": "authz"}
    return Record(event="decision", **usual | RESTART | fields)


class Site:
    def __init__(self, ctx, tokens):
        self.ctx, self.tokens = ctx, tokens

    async def caller(self, name=AUDITOR):
        return await identity.authenticate(self.ctx, self.tokens[name].encode())

    async def sql(self, statement, **values):
        async with self.ctx.store.write() as db:
            return await db.fetch(Query(text(statement)), **values)

    async def append(self, records):
        """Returns the place of the last."""
        async with ledger.transaction(self.ctx.store) as tx:
            for record in records:
                tx.append(record)
        return tx.seq

    async def fill_to(self, size):
        have = (await self.ctx.view()).seq
        await self.append(decision(task=f"INC-{seq}") for seq in range(have + 1, size + 1))

    async def let_pass(self, seconds):
        """The ledger's clock is never behind its head, so this moves it on."""
        now = (await self.ctx.view()).now
        await self.sql("UPDATE head SET at = :at", at=now + seconds * 1000)

    async def request(self, held=None, **body):
        body = {"actor_name": TRIAGE, "task": "INC-1", "reason": "5xx spike", **RESTART, **body}
        caller = await self.caller(TRIAGE)
        return (await requests.request(self.ctx, caller, DelegationRequest(**body), held=held))[0]

    async def stored(self):
        rows = await self.sql("SELECT record FROM ledger ORDER BY seq")
        records = [json.loads(row[0]) for row in rows]
        return [record | {"at": datetime.fromisoformat(record["at"])} for record in records]

    async def replace(self, seq, old, new, *, rehash=False):
        [(record, hash)] = await self.sql("SELECT record, hash FROM ledger WHERE seq = :n", n=seq)
        assert old in record
        record = record.replace(old, new)
        hash = hash_of(record.encode()) if rehash else hash
        await self.sql(
            "UPDATE ledger SET record = :r, hash = :h WHERE seq = :n", r=record, h=hash, n=seq
        )

    async def cut_after(self, seq):
        """As someone would who also mends the head."""
        await self.sql("DELETE FROM ledger WHERE seq > :n", n=seq)
        [(hash,)] = await self.sql("SELECT hash FROM ledger WHERE seq = :n", n=seq)
        await self.sql("UPDATE head SET seq = :n, hash = :h", n=seq, h=hash)

    async def search(self, who=AUDITOR, **filters):
        return await audit.search(self.ctx, await self.caller(who), AuditSearch(**filters))

    async def places(self, who=AUDITOR, **filters):
        """Of every page."""
        found, cursor = [], None
        while True:
            page = await self.search(who, **{"limit": 1000, "cursor": cursor} | filters)
            found += [record.seq for record in page.items]
            if (cursor := page.next) is None:
                return found

    async def checkpoint(self):
        return (await audit.checkpoint(self.ctx, await self.caller())).checkpoint

    async def did_document(self):
        return await keyring.did_document(self.ctx.store)

    async def export(self, format="jsonl", **filters):
        export = await audit.export(self.ctx, await self.caller(), AuditFilter(**filters), format)
        return b"".join([chunk async for chunk in export.chunks]).splitlines(keepends=True)

    async def verify_files(self, *parts, checkpoint=None):
        named = [(f"part {n}", lines) for n, lines in enumerate(parts)]
        return verify_exports(named, await self.did_document(), checkpoint)

    async def verify(self, checkpoint=None):
        """The server's verdict, which an export must bear out."""
        live = await audit.verify(self.ctx, await self.caller(), checkpoint)
        offline = await self.verify_files(await self.export(), checkpoint=checkpoint)
        assert (offline.ok, offline.broken_at_seq) == (live.ok, live.broken_at_seq)
        return live


def fault(verification):
    return verification.problem, verification.broken_at_seq
