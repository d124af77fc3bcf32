"""A transaction that changes something, and the records that say so."""

from dataclasses import replace
from typing import Any

from protem.domain import lifecycle
from protem.domain.delegation import Delegation, HeldRequest
from protem.domain.errors import NotFound
from protem.domain.organisation import Organisation
from protem.domain.record import Event, Record
from protem.store import delegations
from protem.store.ledger import Transaction


def no_such_delegation() -> NotFound:
    return NotFound("not_found", "There is no such delegation that you may see. Check the id.")


def record_of(
    d: Delegation, event: Event, by: str | None, reason: str | None = None, **detail: Any
) -> Record:
    return Record(
        event=event,
        by=by,
        actor=d.actor,
        subject=d.subject,
        task=d.task,
        action=d.action,
        resource=d.terms.resource,
        reason=reason,
        delegation_id=d.id,
        detail={name: value for name, value in detail.items() if value is not None} or None,
    )


class Change:
    """Holds the ledger's head. `org` is the organisation as it stood when that was taken."""

    def __init__(self, tx: Transaction, org: Organisation) -> None:
        self.tx = tx
        self.db = tx.db
        self.now = tx.now
        self.org = org
        self.changed: dict[str, Delegation] = {}

    def append(self, record: Record) -> int:
        return self.tx.append(record)

    def append_about(self, name: str, event: Event, by: str, **detail: Any) -> int:
        """A record about a person, agent or service, which a search for that name finds."""
        actor, subject = (None, name) if name in self.org.people else (name, None)
        return self.append(
            Record(event=event, by=by, actor=actor, subject=subject, detail=detail or None)
        )

    async def load(self, id: str) -> Delegation:
        d = await delegations.get(self.db, id)
        if d is None:
            raise no_such_delegation()
        return await self.expire_if_due(d)

    async def add(self, d: Delegation, held: HeldRequest | None, **detail: Any) -> Delegation:
        seq = self.append(record_of(d, "requested", d.requester, **detail))
        d = replace(d, ordinal=seq, changed_seq=seq)
        await delegations.add(self.db, d, held)
        return await self._changed(d)

    async def save(self, d: Delegation, event: Event, by: str | None, **detail: Any) -> Delegation:
        """Store the delegation's new state, together with the record of how it came to it."""
        d = replace(d, changed_seq=self.append(record_of(d, event, by, d.end_reason, **detail)))
        await delegations.save(self.db, d, behind_since=self.now)
        return await self._changed(d)

    async def end(self, d: Delegation) -> Delegation:
        assert d.status in ("denied", "expired", "revoked")
        uses = d.uses if d.vc_jti else None
        return await self.save(d, d.status, d.ended_by, note=d.end_note, uses=uses)

    async def expire_if_due(self, d: Delegation) -> Delegation:
        return await self.end(lifecycle.expire(d)) if lifecycle.is_due(d, self.now) else d

    async def revoke(
        self, d: Delegation, by: str, note: str | None, *, cascade: bool = False
    ) -> Delegation:
        """Safe to repeat: what no longer has any effect is left as it is."""
        if not d.is_open and d.due_at <= self.now:
            return d
        after = lifecycle.revoke(d, by, note, self.now, cascade=cascade)
        return await (self.end(after) if d.is_open else self.save(after, "call_cut", by, note=note))

    async def _changed(self, d: Delegation) -> Delegation:
        if not self.changed:
            self.tx.outdate_decisions()
            await self.db.ring()
        self.changed[d.id] = d
        return d
